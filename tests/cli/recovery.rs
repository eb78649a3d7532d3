//! Tests of kills, full disks and damaged files.

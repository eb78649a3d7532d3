//! Trains kpindex's keyphrase models.

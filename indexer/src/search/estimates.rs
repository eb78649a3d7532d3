//! The estimates of one window of documents, and the two loops over them that set the speed of a
//! search. The compiler finds neither loop's vector instructions by itself.

/// Documents are ranked this many at a time, so that their estimates stay in the fastest cache.
pub const WINDOW: usize = 8192;
/// Estimates are compared this many at a time.
pub const LANES: usize = 32;

#[repr(align(64))]
pub struct Estimates(pub [u16; WINDOW]);

/// The part of `units` that an impact stands for.
#[inline(always)]
pub fn scaled(impact: u16, units: u16) -> u16 {
    ((u32::from(impact) * u32::from(units)) >> 16) as u16
}

impl Estimates {
    /// Adds every document's scaled impact, given the impacts' high bytes.
    pub fn add_all(&mut self, impacts: &[u8; WINDOW], units: u16) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2, as was just checked.
            return unsafe { x86::add_all(self, impacts, units) };
        }
        portable::add_all(self, impacts, units);
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub use portable::at_least;
#[cfg(target_arch = "x86_64")]
pub use x86::at_least;

mod portable {
    use super::*;

    pub fn add_all(estimates: &mut Estimates, impacts: &[u8; WINDOW], units: u16) {
        for (estimate, &impact) in estimates.0.iter_mut().zip(impacts) {
            *estimate += scaled(u16::from(impact) << 8, units);
        }
    }

    /// A bit for each estimate that reaches the bar.
    #[cfg(any(test, not(target_arch = "x86_64")))]
    pub fn at_least(estimates: &[u16; LANES], bar: u16) -> u32 {
        let lanes = estimates.iter().enumerate();
        lanes.fold(0, |bits, (lane, &estimate)| {
            bits | u32::from(estimate >= bar) << lane
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;
    use std::arch::x86_64::*;

    use bytemuck::{cast, cast_slice_mut};

    use super::*;

    #[target_feature(enable = "avx2")]
    pub fn add_all(estimates: &mut Estimates, impacts: &[u8; WINDOW], units: u16) {
        let units = _mm256_set1_epi16(units.cast_signed());
        let vectors: &mut [__m256i] = cast_slice_mut(&mut estimates.0);
        for (sums, &bytes) in vectors.iter_mut().zip(impacts.as_chunks::<16>().0) {
            let mut products = _mm256_slli_epi16::<8>(_mm256_cvtepu8_epi16(cast(bytes)));
            // This is `_mm256_mulhi_epu16`, which Rust 1.95 widens to 32 bits and back.
            // SAFETY: an AVX2 instruction that touches only its registers.
            unsafe {
                asm!(
                    "vpmulhuw {0}, {0}, {1}",
                    inout(ymm_reg) products,
                    in(ymm_reg) units,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            *sums = _mm256_add_epi16(*sums, products);
        }
    }

    /// A bit for each estimate that reaches the bar.
    #[inline(always)]
    pub fn at_least(estimates: &[u16; LANES], bar: u16) -> u32 {
        let vectors: [__m128i; 4] = cast(*estimates);
        // SAFETY: these need only SSE2, which every x86-64 processor has.
        unsafe {
            let shortfall = |vector| _mm_subs_epu16(_mm_set1_epi16(bar.cast_signed()), vector);
            let [a, b, c, d] =
                vectors.map(|vector| _mm_cmpeq_epi16(shortfall(vector), _mm_setzero_si128()));
            let bits = |low, high| _mm_movemask_epi8(_mm_packs_epi16(low, high)).cast_unsigned();
            bits(a, b) | bits(c, d) << 16
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn vector_instructions_agree_with_the_portable_loops() {
        let mut random = StdRng::seed_from_u64(2);
        let (mut fast, mut plain) = (Estimates([0; _]), Estimates([0; _]));
        for units in [40_000, 25_000, 300, 1, 0] {
            let impacts = std::array::from_fn(|_| random.random());
            fast.add_all(&impacts, units);
            portable::add_all(&mut plain, &impacts, units);
            assert_eq!(fast.0, plain.0);
        }
        for lanes in fast.0.as_chunks().0 {
            let bar = *lanes.choose(&mut random).unwrap();
            assert_eq!(at_least(lanes, bar), portable::at_least(lanes, bar));
        }
    }
}

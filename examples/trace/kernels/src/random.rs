//! Random numbers that depend only on the pixel and the path, so that any order of work gives one image.

use core::f32::consts::TAU;

use cuvise_device::Float;
use glam::Vec3;

pub struct Random(u32);

impl Random {
    pub fn new([x, y]: [usize; 2], path: u32) -> Self {
        Self([x as u32, y as u32, path].into_iter().fold(0, |seed, part| mix(seed ^ part)))
    }

    /// From 0 up to 1.
    pub fn fraction(&mut self) -> f32 {
        self.0 = mix(self.0);
        (self.0 >> 8) as f32 / (1 << 24) as f32
    }

    /// A point on the unit sphere.
    pub fn direction(&mut self) -> Vec3 {
        let z = 2.0 * self.fraction() - 1.0;
        let (sin, cos) = Float::sin_cos(TAU * self.fraction());
        let radius = (1.0 - z * z).sqrt();
        Vec3::new(radius * cos, radius * sin, z)
    }
}

fn mix(bits: u32) -> u32 {
    let round = |bits: u32, factor: u32| (bits ^ bits >> 16).wrapping_mul(factor);
    [0x85eb_ca6b, 0xc2b2_ae35, 1].into_iter().fold(bits.wrapping_add(0x9e37_79b9), round)
}

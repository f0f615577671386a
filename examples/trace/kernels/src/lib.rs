//! The kernels of a path tracer. Each only finds its pixel and calls a plain function, which the CPU can run too.

#![no_std]
#![forbid(unsafe_code)]

mod random;
mod scene;

use cuvise_device::prelude::*;
use glam::Vec3;

use crate::random::Random;
pub use crate::scene::{Camera, Sphere};

/// Adds the light of some more paths to each pixel.
#[kernel]
pub fn trace(
    spheres: &[Sphere],
    camera: Camera,
    /// The numbers of the paths: the first, and the one after the last.
    paths: [u32; 2],
    mut light: Output<Vec3>,
) {
    if let Some((pixel, light)) = light.own_2d(camera.width as usize) {
        *light += gather(spheres, &camera, pixel, paths);
    }
}

/// Turns the light of `paths` paths into the bytes of an image.
#[kernel]
pub fn develop(light: &[Vec3], paths: u32, mut image: Output<[u8; 3]>) {
    if let Some((i, colour)) = image.own() {
        *colour = colour_of(light[i], paths);
    }
}

/// The light that some paths bring to one pixel.
pub fn gather(spheres: &[Sphere], camera: &Camera, pixel: [usize; 2], paths: [u32; 2]) -> Vec3 {
    let follow = |path| {
        let mut random = Random::new(pixel, path);
        let ray = camera.ray(pixel, &mut random);
        ray.follow(spheres, &mut random)
    };
    (paths[0]..paths[1]).map(follow).sum()
}

/// The mean of that light, as a screen shows it.
pub fn colour_of(light: Vec3, paths: u32) -> [u8; 3] {
    let mean = (light / paths as f32).min(Vec3::ONE);
    // Where `std` is linked, `it.powf` would be its own, whose last bit may differ.
    mean.to_array().map(|it| (Float::powf(it, 1.0 / 2.2) * 255.0 + 0.5) as u8)
}

//! What the program and its kernels both know of a scene, and how light moves in one.

use bytemuck::{Pod, Zeroable};
use cuvise_device::Float;
use glam::Vec3;

use crate::random::Random;

const MAX_BOUNCES: usize = 6;

/// A ray must go this far before it can hit, or rounding would have it hit where it starts.
const LEAST_DISTANCE: f32 = 1e-3;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sphere {
    pub centre: Vec3,
    pub radius: f32,
    /// The share of each colour that it reflects.
    pub colour: Vec3,
    /// From 0 for a mirror to 1 for chalk.
    pub roughness: f32,
    /// The light that it gives off.
    pub glow: Vec3,
}

/// It looks along -z.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Camera {
    pub position: Vec3,
    /// How many pixels the image has across, and down.
    pub width: u32,
    pub height: u32,
}

pub struct Ray {
    origin: Vec3,
    direction: Vec3,
}

impl Camera {
    /// One through some point of a pixel.
    pub(crate) fn ray(&self, [x, y]: [usize; 2], random: &mut Random) -> Ray {
        let right = x as f32 + random.fraction() - 0.5 * self.width as f32;
        let up = 0.4 * self.height as f32 - y as f32 - random.fraction();
        Ray { origin: self.position, direction: unit(Vec3::new(right, up, -(self.width as f32))) }
    }
}

impl Sphere {
    fn distance(&self, ray: &Ray) -> Option<f32> {
        let to_centre = self.centre - ray.origin;
        let along = to_centre.dot(ray.direction);
        let aside = to_centre - along * ray.direction;
        let half_chord = self.radius * self.radius - aside.length_squared();
        (half_chord > 0.0).then(|| along - half_chord.sqrt()).filter(|it| *it > LEAST_DISTANCE)
    }
}

impl Ray {
    /// The light that comes back along it, by one random path.
    pub fn follow(mut self, spheres: &[Sphere], random: &mut Random) -> Vec3 {
        let mut light = Vec3::ZERO;
        let mut share = Vec3::ONE;
        for _ in 0..MAX_BOUNCES {
            let hits = spheres.iter().filter_map(|sphere| Some((sphere.distance(&self)?, sphere)));
            let Some((distance, sphere)) = hits.min_by(|a, b| a.0.total_cmp(&b.0)) else {
                return light + share * sky(self.direction);
            };
            light += share * sphere.glow;
            share *= sphere.colour;
            self.origin += distance * self.direction;
            let normal = unit(self.origin - sphere.centre);
            let scattered = normal + 0.999 * random.direction();
            self.direction = unit(self.direction.reflect(normal).lerp(scattered, sphere.roughness));
        }
        light
    }
}

fn sky(direction: Vec3) -> Vec3 {
    Vec3::new(0.9, 0.7, 0.55).lerp(Vec3::new(0.15, 0.3, 0.7), direction.y.abs().sqrt())
}

/// glam's own `normalize` takes its square root in software.
fn unit(vector: Vec3) -> Vec3 {
    vector / Float::sqrt(vector.length_squared())
}

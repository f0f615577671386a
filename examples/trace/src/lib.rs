//! A scene, and its image from the GPU and from the CPU.

#![forbid(unsafe_code)]

use cuvise::{Launch, Library, Result, Stream};
use glam::Vec3;
use trace_kernels::{Camera, Sphere, colour_of, gather};

pub mod gpu {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
    include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));
}

/// Short launches keep a desktop alive, if its GPU is the one at work.
const PATHS_IN_A_LAUNCH: u32 = 16;

pub struct Scene {
    pub spheres: Vec<Sphere>,
    pub camera: Camera,
    /// For each pixel.
    pub paths: u32,
}

impl Scene {
    pub fn new(width: u32, paths: u32) -> Self {
        let on_ground = |x, z, radius, colour, roughness| Sphere {
            centre: Vec3::new(x, radius, z),
            radius,
            colour: Vec3::from_array(colour),
            roughness,
            glow: Vec3::ZERO,
        };
        let ground = on_ground(0.0, 0.0, 200.0, [0.5, 0.5, 0.5], 1.0);
        let lamp = on_ground(0.9, 1.6, 0.3, [0.0; 3], 1.0);
        let spheres = vec![
            Sphere { centre: -ground.centre, ..ground },
            Sphere { glow: Vec3::new(6.0, 4.5, 2.0), ..lamp },
            on_ground(-2.1, 0.0, 1.0, [0.8, 0.15, 0.1], 1.0),
            on_ground(0.0, -0.6, 1.0, [0.9, 0.9, 0.9], 0.0),
            on_ground(2.1, 0.0, 1.0, [0.9, 0.65, 0.2], 0.2),
            on_ground(-0.9, 1.8, 0.35, [0.1, 0.5, 0.25], 1.0),
        ];
        let camera = Camera { position: Vec3::new(0.0, 1.6, 8.0), width, height: width * 9 / 16 };
        Self { spheres, camera, paths }
    }

    /// `library` has [`gpu::KERNELS`].
    pub fn render(&self, stream: &Stream, library: &Library) -> Result<Vec<[u8; 3]>> {
        let Camera { width, height, .. } = self.camera;
        let pixels = width as usize * height as usize;
        let spheres = stream.to_device(&self.spheres)?;
        let mut light = stream.zeroed::<Vec3>(pixels)?;
        let mut image = stream.zeroed::<[u8; 3]>(pixels)?;

        let trace = gpu::kernels::Trace::new(library);
        let tiles = Launch::new((width.div_ceil(8), height.div_ceil(8)), (8, 8));
        for paths in self.batches() {
            trace.run(stream, tiles, &spheres, self.camera, paths, &mut light)?;
        }
        let develop = gpu::kernels::Develop::new(library);
        develop.run(stream, Launch::linear(pixels), &light, self.paths, &mut image)?;
        stream.to_host(&image)
    }

    /// The same image, from the same functions.
    pub fn render_on_cpu(&self) -> Vec<[u8; 3]> {
        let Camera { width, height, .. } = self.camera;
        let colour = |pixel| {
            let light =
                self.batches().map(|paths| gather(&self.spheres, &self.camera, pixel, paths));
            colour_of(light.sum(), self.paths)
        };
        let row = |y| (0..width as usize).map(move |x| colour([x, y]));
        (0..height as usize).flat_map(row).collect()
    }

    fn batches(&self) -> impl Iterator<Item = [u32; 2]> {
        let starts = (0..self.paths).step_by(PATHS_IN_A_LAUNCH as usize);
        starts.map(|start| [start, self.paths.min(start.saturating_add(PATHS_IN_A_LAUNCH))])
    }
}

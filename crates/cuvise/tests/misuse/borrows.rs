use cuvise::{ArgList, Buffer, Capture, Context, Stream, memory::Pinned};

fn copy_onto_itself(stream: Stream, mut x: Buffer<u8>) {
    let _ = stream.copy(&x, &mut x);
}

fn view_outlives_its_buffer(mut x: Buffer<u8>) {
    let view = x.view_mut();
    drop(x);
    view.len();
}

fn list_outlives_its_buffer(x: Buffer<u8>) {
    let mut list = ArgList::new();
    list.push(&x);
    drop(x);
    list.push(1u8);
}

fn gpu_writes_what_the_host_reads(stream: Stream, mut pinned: Buffer<u8, Pinned>) {
    let elements = pinned.read().unwrap();
    let _ = stream.fill(&mut pinned, 0);
    elements.len();
}

fn capture_escapes(context: Context, mut kept: Vec<&Capture>) {
    let _ = context.capture(|capture| Ok(kept.push(capture)));
}

fn main() {}

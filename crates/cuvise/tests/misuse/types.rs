use cuvise::{Buffer, Capture, Kernel, Launch, Stream};

fn launch_without_unsafe(stream: Stream, kernel: Kernel) {
    let _ = stream.launch(&kernel, Launch::linear(1), ());
}

fn wait_in_a_capture(capture: &Capture) {
    capture.synchronize();
}

fn host_reads_device_memory(x: Buffer<u8>) {
    x.read();
}

fn main() {}

//! The bridge, in whichever linking mode cudarc has.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let stream = cuvise::Driver::load()?.device(0)?.primary_context()?.stream()?;
    // SAFETY: nothing keeps cudarc's stream for longer than the bridge, or captures on it.
    let bridge = unsafe { cuvise_cudarc::Bridge::new(&stream)? };
    let ours = bridge.adopt(bridge.cudarc_stream().clone_htod(&[1u8, 2, 3])?)?;
    println!("{:?}", stream.to_host(&ours)?);
    Ok(())
}

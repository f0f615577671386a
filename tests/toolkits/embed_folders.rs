//! Which files `Embed` takes from a tree of folders, and that it names each one that it leaves out.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::{env, fs};

use cuvise_toolkit::{Embed, Toolkits};

use crate::embed::{answer, build};
use crate::{assert_passes, child, install, write};

fn storing(value: &str) -> String {
    format!("extern \"C\" __global__ void run(float* data) {{ *data = {value}; }}\n")
}

/// The constants that a build declares, and the start of each warning about a file that it left out.
fn embedded(kernels: &Path, toolkit: &Path, out: &Path) -> (String, Vec<String>) {
    let output = build(kernels, toolkit, out);
    assert_passes(&output);
    let text = fs::read_to_string(out.join("kernels.rs")).unwrap();
    let constants = text.lines().filter_map(|it| it.strip_prefix("pub const ")?.split(':').next());
    let printed = String::from_utf8(output.stdout).unwrap();
    let lead = format!("cargo::warning={}/", kernels.display());
    let warned =
        printed.lines().filter_map(|it| it.strip_prefix(&lead)?.split_once(" is not embedded"));
    let mut warned = Vec::from_iter(warned.map(|(file, _)| file.to_owned()));
    warned.sort();
    (Vec::from_iter(constants).join(" "), warned)
}

#[test]
fn subfolders_and_lone_ptx_are_embedded_and_what_is_left_out_is_named() {
    let [folder, out, nothing] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let kernels = &folder.path().join("kernels");
    for (name, text) in [
        ("a_b.cu", "#define VALUE 1\n#include \"parts/piece.cu\""),
        ("parts/piece.cu", &storing("VALUE")),
        ("a/b.cu", &storing("2")),
        ("audio/deep er/scale.cu", &storing("3")),
        ("LOUD.CU", &storing("4")),
        ("2`d\u{e9}.cu", &storing("5")),
        ("audio/broken.cu", "not C++"),
        ("audio/only.h", ""),
        ("audio/.#scale.cu", "an editor's"),
        (".hidden/k.cu", "hidden"),
        ("target/CACHEDIR.TAG", ""),
        ("target/k.ptx", "built"),
        ("vendor/.git", ""),
        ("vendor/k.cu", "theirs"),
        ("audio/lone.ptx", kernels::SAXPY),
        ("empty.ptx", ""),
        ("a_b.sm_80.ptx", kernels::SAXPY),
    ] {
        write(kernels.join(name), text);
    }
    for (link, target) in [("audio/up", ".."), ("outside", ".."), ("alias", "audio")] {
        symlink(target, kernels.join(link)).unwrap();
    }
    let constants = "AUDIO_DEEP_ER_SCALE AUDIO_LONE A_B KERNEL_2_D_ LOUD";
    let left_out = ["a/b.cu", "a_b.sm_80.ptx", "audio/broken.cu", "empty.ptx", "vendor"];
    let expected = (constants.to_owned(), left_out.map(String::from).to_vec());
    assert_eq!(embedded(kernels, &install("cu12"), out.path()), expected);
    for (constant, value) in [("A_B", 1.0), ("AUDIO_DEEP_ER_SCALE", 3.0), ("LOUD", 4.0)] {
        assert_eq!(answer(&out.path().join(format!("kernels.{constant}.ptx"))), value);
    }
    let launchers = fs::read_to_string(out.path().join("kernels.launchers.rs")).unwrap();
    assert!(launchers.contains("pub mod audio_lone") && launchers.contains("pub struct Saxpy"));

    Embed::new(kernels).toolkits(Toolkits::at(install("cu12"))).check_in().unwrap();
    assert_eq!(embedded(kernels, nothing.path(), out.path()), expected);
    let mode = |name| kernels.join(name).metadata().unwrap().permissions().mode();
    assert_eq!(mode("a_b.ptx"), mode("a_b.cu"));
}

#[test]
#[ignore = "a child process of the test below"]
fn script_with_two_folders() {
    let embed = |folder| Embed::new(folder).toolkits(Toolkits::at(env::var("TOOLKIT").unwrap()));
    embed("audio/kernels").build().unwrap();
    let error = embed("video/kernels").build().unwrap_err();
    assert!(error.cause().contains("kernels.rs") && error.fix().contains("named"), "{error}");
    embed("video/kernels").named("video").build().unwrap();
    embed(".").named("rest").exclude("broken.cu").build().unwrap();
}

#[test]
fn two_folders_with_one_last_name_do_not_overwrite_each_other() {
    let [root, out] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    write(root.path().join("audio/kernels/scale.cu"), storing("1"));
    write(root.path().join("video/kernels/scale.cu"), storing("2"));
    write(root.path().join("broken.cu"), "not C++");
    let mut script = child("embed_folders::script_with_two_folders");
    script.current_dir(&root).env("OUT_DIR", out.path()).env("TOOLKIT", install("cu12"));
    assert_passes(&script.output().unwrap());
    assert_eq!(answer(&out.path().join("kernels.SCALE.ptx")), 1.0);
    assert_eq!(answer(&out.path().join("video.SCALE.ptx")), 2.0);
    assert_eq!(fs::read_to_string(out.path().join("rest.rs")).unwrap(), "");
}

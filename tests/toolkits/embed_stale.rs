//! `Embed` never ships PTX that its source no longer compiles to. Cargo itself judges what to watch.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::embed::answer;
use crate::{small_toolkit, write};

/// It has this test program do the work, so that the package needs no dependency.
const BUILD_SCRIPT: &str = r#"fn main() {
    let mut script = std::process::Command::new(std::env::var("PROGRAM").unwrap());
    script.args(["--exact", "embed::build_script", "--ignored", "--nocapture", "--quiet"]);
    println!("cargo::rerun-if-env-changed=TOOLKIT");
    assert!(script.status().unwrap().success());
    let ptx = std::env::var("OUT_DIR").unwrap() + "/kernels.K.ptx";
    std::fs::copy(ptx, "target/embedded.ptx").unwrap();
}"#;

struct Package {
    folder: TempDir,
    options: &'static str,
}

impl Package {
    fn new(head: &str, options: &'static str) -> Self {
        let package = Self { folder: tempfile::tempdir().unwrap(), options };
        package.write("Cargo.toml", "[package]\nname = 'user'\nedition = '2024'\n[workspace]");
        package.write("src/lib.rs", "");
        package.write("build.rs", BUILD_SCRIPT);
        let kernel = "extern \"C\" __global__ void run(float* data) { *data = V; }";
        package.write("kernels/k.cu", &format!("{head}\n{kernel}"));
        small_toolkit(&package.path("toolkit"));
        package
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        write(self.path(name), text);
    }

    /// What the embedded kernel stores, if the script ran and passed, and what Cargo printed.
    fn build(&self, toolkit: &str, check_in: &str) -> (Option<f32>, String) {
        let embedded = self.path("target/embedded.ptx");
        let _ = fs::remove_file(&embedded);
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["check", "--offline", "--target-dir=target"]).current_dir(&self.folder);
        cargo.env("PROGRAM", env::current_exe().unwrap()).env("KERNELS", "kernels");
        cargo.env("OPTIONS", self.options).env("TOOLKIT", self.path(toolkit));
        cargo.env("CUVISE_CACHE", self.path("target/cache")).env("CUVISE_CHECK_IN", check_in);
        let printed = String::from_utf8(cargo.output().unwrap().stderr).unwrap();
        (embedded.exists().then(|| answer(&embedded)), printed)
    }

    #[track_caller]
    fn assert_embeds(&self, toolkit: &str, value: f32) -> String {
        let (embedded, printed) = self.build(toolkit, "0");
        assert_eq!(embedded, Some(value), "{printed}");
        printed
    }
}

#[test]
fn changed_or_new_header_is_noticed_however_it_is_reached() {
    let cases = [
        ("#define CONFIG <v.h>\n#include CONFIG", "-Iinc", "inc/v.h"),
        ("", "-Iinc --pre-include=v.h", "inc/v.h"),
        ("%:inc\\\nlude <v.h>", "-Iinc", "inc/v.h"),
        ("#include <through.h>", "-Iinc", "inc/v.h"),
        ("#include <sub/v.h>", "-Iearly -Iinc", "early/sub/v.h"),
        ("#include <v.h>", "-I. -Iinc", "v.h"),
        ("#include <v.h>", "-Inot/yet -Iinc", "not/yet/v.h"),
    ];
    for (head, options, changed) in cases {
        let package = Package::new(head, options);
        package.write("toolkit/include/through.h", "#include <v.h>\n");
        package.write("inc/v.h", "#define V 1\n");
        package.write("inc/sub/v.h", "#define V 1\n");
        assert_eq!(package.build("toolkit", "1").0, Some(1.0), "{head}");
        package.write("early/unrelated.h", "");
        assert!(!package.assert_embeds("nothing", 1.0).contains("warning"));
        let (again, printed) = package.build("nothing", "0");
        assert!(again.is_none() && printed.contains("Finished"), "{head}: {printed}");

        // The toolkit stays the same, so only the file can make Cargo run the script.
        package.write(changed, "#define V 2\n");
        assert!(package.build("nothing", "0").1.contains("is stale"), "{head}");
        assert!(package.assert_embeds("toolkit", 2.0).contains("is not used"));
        package.write(changed, "#define V 3\n");
        package.assert_embeds("toolkit", 3.0);
    }
}

#[test]
fn changed_header_in_the_toolkit_is_noticed() {
    let package = Package::new("#include <veclib/g.h>", "");
    for value in [1.0, 2.0] {
        package.write("toolkit/include/veclib/g.h", &format!("#define V {value}"));
        package.assert_embeds("toolkit", value);
    }
    package.build("toolkit", "1");
    assert!(!package.assert_embeds("toolkit", 2.0).contains("warning"));
    package.write("toolkit/include/veclib/g.h", "#define V 3");
    package.assert_embeds("toolkit", 3.0);
}

#[test]
fn source_whose_inputs_are_not_known_is_compiled_anew_or_stops_the_build() {
    let head =
        "#define NAME <v.h>\n#if __has_include(NAME)\n#define V 2\n#else\n#define V 1\n#endif";
    let package = Package::new(head, "-Iinc");
    package.build("toolkit", "1");
    assert!(package.build("nothing", "0").1.contains("may be stale"));
    assert!(package.assert_embeds("toolkit", 1.0).contains("a macro hides"));
    package.write("inc/v.h", "");
    package.assert_embeds("toolkit", 2.0);
}

#[test]
fn stamp_of_format_1_is_checked_against_the_compiler_where_it_may_miss_a_header() {
    let package = Package::new("", "-Itests/stamp-format-1/include");
    let released = PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("crates/cuvise-toolkit/tests/stamp-format-1");
    let copy =
        |from: &str, to: &str| package.write(to, &fs::read_to_string(released.join(from)).unwrap());
    copy("kernels/by_macro.cu", "kernels/k.cu");
    copy("kernels/by_macro.ptx", "kernels/k.ptx");
    package.write("tests/stamp-format-1/include/far.h", "#define FAR 5\n");
    package.assert_embeds("toolkit", 5.0);
}

#[test]
fn file_that_appears_in_a_subfolder_has_the_script_run_again() {
    let package = Package::new("#define V 1", "");
    package.write("kernels/deep/down/unrelated.h", "");
    package.assert_embeds("toolkit", 1.0);
    assert_eq!(package.build("toolkit", "0").0, None);
    package.write("kernels/deep/down/new.cu", "not C++");
    assert!(package.assert_embeds("toolkit", 1.0).contains("new.cu is not embedded"));
}

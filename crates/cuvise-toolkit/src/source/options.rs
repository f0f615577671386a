//! A program's options, with nvcc's everyday ones translated for NVRTC or left out.

use std::path::{self, Path, PathBuf};

use crate::Target;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// The folders of `-I`, and then those of `-isystem`, as absolute paths.
    pub folders: Vec<PathBuf>,
    /// The names of `--pre-include`.
    pub pre_includes: Vec<String>,
    /// All else, as NVRTC takes it.
    pub passed: Vec<String>,
    /// The same as nvcc takes it, less what would choose its output.
    pub for_nvcc: Vec<String>,
    /// The targets of `-gencode`.
    pub generated: Vec<Target>,
    /// One line for each option that was translated or left out.
    pub notes: Vec<String>,
}

/// Options of nvcc that concern the host's compiler, the linker or the files that nvcc writes.
const WITHOUT_EFFECT: &str = "O O0 O1 O2 O3 g debug c compile ptx cubin fatbin m64 v verbose \
    shared fPIC Wall Wextra Wno-deprecated-gpu-targets Wno-deprecated-declarations keep MD MMD \
    forward-unknown-to-host-compiler allow-unsupported-compiler src-in-ptx source-in-ptx \
    compress-all no-compress static-global-template-stub device-entity-has-hidden-visibility";

/// The same, for those that take a value.
const WITHOUT_EFFECT_WITH_VALUE: &str = "optimize Xcompiler compiler-options Xlinker \
    linker-options Xfatbin Xnvlink Xcicc ccbin compiler-bindir m machine x o output-file cudart l L \
    library library-path t threads default-stream keep-dir MF MT code gpu-code";

/// Options of both compilers whose value nvcc also takes as a word of its own.
const SHARED_WITH_VALUE: &str = "D define-macro U undefine-macro std arch gpu-architecture \
    maxrregcount rdc relocatable-device-code Xptxas ptxas-options Xcudafe ftz fmad prec-div \
    prec-sqrt diag-suppress diag-warn diag-error";

const OURS_WITH_VALUE: &str = "I include-path isystem system-include include pre-include \
    preinclude gencode generate-code Werror";

/// Options of nvcc that only some releases of NVRTC have, and that do not change what the code does.
const OPTIONAL: &str = "Werror Wreorder Wconversion split-compile Ofc Ofast-compile";

/// The kinds of warning that NVRTC can make errors of.
const WARNINGS: &str = "all-warnings reorder deprecated-declarations conversion";

/// Options that nvcc does not have, or that we give it ourselves.
const NOT_FOR_NVCC: &str = "default-device device-as-default-execution-space include pre-include \
    preinclude gencode generate-code code gpu-code o output-file c compile ptx cubin fatbin x MD \
    MMD MF MT";

/// With one of these in an option, the compiler may use files that its listing does not show.
const UNSEEN_FILES: [&str; 7] =
    ["pch", "-time", "include", "-list", "bundled-headers", "options-file", "-optf"];

fn is_among(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

/// The option called `name`, if the code is the same without it.
pub(crate) fn optional(name: &str) -> Option<&'static str> {
    OPTIONAL.split(' ').find(|known| *known == name)
}

/// The name and the value of an option: `arch` and `sm_86` for `-arch=sm_86`.
pub(crate) fn split_option(option: &str) -> (&str, &str) {
    let option = option.trim();
    let bare = option.trim_start_matches('-');
    let has_one_dash = option.len() == bare.len() + 1;
    let is_library = bare.starts_with('l') && !bare.starts_with("lineinfo");
    let is_count = bare.starts_with('t') && bare[1..].parse::<u32>().is_ok();
    let is_joined = bare.starts_with(['I', 'D', 'U', 'L']) || is_library || is_count;
    let (name, value) = match has_one_dash && is_joined {
        true => (&bare[..1], bare[1..].trim_start_matches('=')),
        false => bare.split_once(['=', ' ']).unwrap_or((bare, "")),
    };
    (name, value.trim())
}

/// The folders of one `-I`. nvcc takes several, with commas between them.
fn folders(value: &str) -> Vec<PathBuf> {
    let is_list = value.contains(',') && !Path::new(value).exists();
    let names = if is_list { value.split(',').collect() } else { vec![value] };
    names.into_iter().filter_map(|name| path::absolute(name).ok()).collect()
}

impl Options {
    pub fn parse(words: &[String]) -> Self {
        let mut options = Self::default();
        let mut system_folders = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let (name, mut value) = split_option(word);
            let lists = [WITHOUT_EFFECT_WITH_VALUE, SHARED_WITH_VALUE, OURS_WITH_VALUE];
            let mut option = word.trim().to_owned();
            if value.is_empty() && lists.iter().any(|list| is_among(list, name)) {
                value = words.next().map_or("", String::as_str);
                option = format!("{option} {value}");
            }
            match name {
                "I" | "include-path" if !value.is_empty() => options.folders.extend(folders(value)),
                "isystem" | "system-include" if !value.is_empty() => {
                    system_folders.extend(folders(value))
                }
                _ => options.add(name, value, &option),
            }
        }
        options.folders.extend(system_folders);
        options
    }

    fn add(&mut self, name: &str, value: &str, option: &str) {
        let is_any_gpu =
            is_among("arch gpu-architecture", name) && is_among("native all all-major", value);
        if !is_any_gpu && !is_among(NOT_FOR_NVCC, name) {
            let flag = option.split(['=', ' ']).next().unwrap_or(option);
            match option[flag.len()..].strip_prefix(' ').filter(|_| flag.ends_with(name)) {
                Some(value) => self.for_nvcc.extend([flag.into(), value.into()]),
                None => self.for_nvcc.push(option.into()),
            }
        }
        match name {
            _ if !option.starts_with('-') => self.passed.push(option.into()),
            "include" | "pre-include" | "preinclude" => self.pre_includes.push(value.into()),
            // Functions with no execution space, `constexpr` ones among them, are then device code.
            "expt-relaxed-constexpr" => self.translate(option, "-default-device"),
            "extended-lambda" | "expt-extended-lambda" => {
                self.translate(option, "-Xcudafe=--extended-lambda");
            }
            "resource-usage" | "res-usage" => self.translate(option, "-Xptxas=-v"),
            "gencode" | "generate-code" => {
                let arch = value.split(',').find_map(|part| part.strip_prefix("arch="));
                self.generated.extend(arch.and_then(|arch| arch.parse::<Target>().ok()));
                self.leave_out(option, "the GPU decides the target");
            }
            _ if is_any_gpu => self.leave_out(option, "the GPU decides the target"),
            "Werror" => {
                let kinds =
                    Vec::from_iter(value.split(',').filter(|kind| is_among(WARNINGS, kind)));
                match kinds.is_empty() {
                    true => self.leave_out(option, "NVRTC has no such warning"),
                    false => self.passed.push(format!("-Werror={}", kinds.join(","))),
                }
            }
            _ if is_among(WITHOUT_EFFECT, name) || is_among(WITHOUT_EFFECT_WITH_VALUE, name) => {
                self.leave_out(option, "it is an option of nvcc that NVRTC does not need");
            }
            "D" | "U" => self.passed.push(format!("-{name}{value}")),
            _ if is_among(SHARED_WITH_VALUE, name) => {
                let dashes = if option.starts_with("--") { "--" } else { "-" };
                self.passed.push(format!("{dashes}{name}={value}"));
            }
            _ => self.passed.push(option.into()),
        }
    }

    fn translate(&mut self, option: &str, into: &str) {
        self.notes.push(format!("note: nvcc's `{option}` is given to NVRTC as `{into}`"));
        if !self.passed.iter().any(|passed| passed == into) {
            self.passed.push(into.into());
        }
    }

    fn leave_out(&mut self, option: &str, why: &str) {
        self.notes.push(format!("note: `{option}` is ignored, as {why}"));
    }

    /// Leaves out each option called `name`, which NVRTC does not have. Gives whether there was one.
    pub fn remove(&mut self, name: &str) -> bool {
        let is_named = |option: &mut String| split_option(option).0 == name;
        let removed = Vec::from_iter(self.passed.extract_if(.., is_named));
        for option in &removed {
            self.leave_out(option, "this release of NVRTC does not have it");
        }
        !removed.is_empty()
    }

    /// Whether functions with no execution space count as device code only because we made them so.
    /// Host code then fails in other ways than usual.
    pub fn disguises_host_code(&self) -> bool {
        self.for_nvcc.iter().any(|option| option.ends_with("expt-relaxed-constexpr"))
    }

    /// The value of the last option that goes by one of `names`.
    pub fn value_of(&self, names: &[&str]) -> Option<&str> {
        let mut options = self.passed.iter().map(|option| split_option(option));
        options.rfind(|(name, _)| names.contains(name)).map(|(_, value)| value)
    }

    /// Whether the code is for a debugger.
    pub fn is_debug(&self) -> bool {
        self.value_of(&["G", "device-debug"]).is_some()
    }

    /// The value of `-arch`.
    pub fn arch(&self) -> Option<&str> {
        self.value_of(&["arch", "gpu-architecture"])
    }

    /// Each `-D`, as the line of source that it stands for.
    pub fn definitions(&self) -> String {
        let options = self.passed.iter().map(|option| split_option(option));
        let macros = options.filter(|(name, _)| is_among("D define-macro", name));
        macros.map(|(_, text)| format!("#define {}\n", text.replacen('=', " ", 1))).collect()
    }

    /// An option through which the compiler may read or write files unseen.
    pub fn with_unseen_files(&self) -> Option<&str> {
        let is_macro = |option: &str| is_among("D define-macro U", split_option(option).0);
        let mut options = self.passed.iter().map(String::as_str);
        options.find(|option| {
            !is_macro(option)
                && !option.ends_with("-list=false")
                && !option.ends_with("-list=true")
                && UNSEEN_FILES.iter().any(|word| option.contains(word))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Options {
        Options::parse(&Vec::from_iter(line.split(' ').map(String::from)))
    }

    #[test]
    fn command_line_of_nvcc_becomes_one_for_nvrtc() {
        let options = parse(
            "-O3 -isystem sys -I one -Itwo -std c++17 -D A=1 -DB -Xcompiler -fPIC -lineinfo -lm \
             --expt-relaxed-constexpr -gencode arch=compute_90a,code=sm_90a -Xptxas -v -t4 \
             -include first.h -arch=native --use_fast_math -x cu",
        );
        assert_eq!(
            options.passed.join(" "),
            "-std=c++17 -DA=1 -DB -lineinfo -default-device -Xptxas=-v --use_fast_math"
        );
        let folders = ["one", "two", "sys"].map(|name| path::absolute(name).unwrap());
        assert_eq!(options.folders, folders);
        assert_eq!(options.pre_includes, ["first.h"]);
        assert_eq!(options.generated, ["sm_90a".parse().unwrap()]);
        assert_eq!(options.notes.len(), 8);
        assert!(
            options.for_nvcc.join("|").starts_with("-O3|-std|c++17|-D|A=1|-DB|-Xcompiler|-fPIC|")
        );
        assert_eq!(options.definitions(), "#define A 1\n#define B\n");
    }

    #[test]
    fn options_that_touch_files_are_told_from_those_that_do_not() {
        for line in ["-pch", "--use-pch=a", "--time=a.csv", "-Xcudafe --include_directory=a"] {
            assert!(parse(line).with_unseen_files().is_some(), "{line}");
        }
        for line in ["-DNO_pch", "-Ipch", "--builtin-initializer-list=false", "-include a.h"] {
            assert_eq!(parse(line).with_unseen_files(), None, "{line}");
        }
    }
}

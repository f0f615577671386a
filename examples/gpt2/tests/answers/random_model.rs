//! A GPT-2 of any size with seeded random weights, as the three files of a model's folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Map, Value, json};

pub struct Sizes {
    pub layers: usize,
    pub heads: usize,
    pub width: usize,
    pub positions: usize,
    pub vocabulary: usize,
}

/// No width is a multiple of a warp, and a head is wider than one, so loops have ragged ends.
pub const TINY: Sizes = Sizes { layers: 2, heads: 2, width: 68, positions: 48, vocabulary: 257 };

/// It follows the tokens of the 256 bytes.
const END_OF_TEXT: u32 = 256;

#[derive(Clone)]
pub struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// The files' contents, which a test may change before it saves them.
pub struct RandomModel {
    pub config: Value,
    /// The byte that each token stands for.
    pub token_bytes: Vec<u8>,
    pub tensors: BTreeMap<String, Tensor>,
}

impl RandomModel {
    pub fn new(sizes: &Sizes) -> Self {
        let config = json!({
            "model_type": "gpt2",
            "activation_function": "gelu_new",
            "n_layer": sizes.layers,
            "n_head": sizes.heads,
            "n_embd": sizes.width,
            "n_positions": sizes.positions,
            "vocab_size": sizes.vocabulary,
            // Far above the usual value, so that a kernel which ignored it would be found out.
            "layer_norm_epsilon": 0.01,
            "bos_token_id": END_OF_TEXT,
            "eos_token_id": END_OF_TEXT,
        });
        Self { config, token_bytes: (0..=u8::MAX).collect(), tensors: tensors(sizes) }
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        fs::write(folder.join("config.json"), format!("{:#}", self.config))?;
        fs::write(folder.join("tokenizer.json"), self.tokenizer().to_string())?;
        let mut views = Vec::new();
        for (name, tensor) in &self.tensors {
            views.push((name, TensorView::new(tensor.dtype, tensor.shape.clone(), &tensor.bytes)?));
        }
        Ok(safetensors::serialize_to_file(views, None, &folder.join("model.safetensors"))?)
    }

    /// GPT-2's kind of tokenizer, with no merges: a token for each byte.
    fn tokenizer(&self) -> Value {
        let mut vocabulary = Map::new();
        for (token, &byte) in self.token_bytes.iter().enumerate() {
            vocabulary.insert(spelling(byte).into(), token.into());
        }
        vocabulary.insert("<|endoftext|>".into(), END_OF_TEXT.into());
        let byte_level =
            json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
        json!({
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        })
    }
}

/// How a vocabulary writes a byte: as itself if that is visible, else as a letter from U+0100 on.
fn spelling(byte: u8) -> char {
    let is_visible = |byte: u8| matches!(byte, 0x21..=0x7e | 0xa1..=0xac | 0xae..);
    if is_visible(byte) {
        return byte.into();
    }
    let earlier = (0..byte).filter(|&byte| !is_visible(byte)).count();
    ('\u{100}'..).nth(earlier).expect("Unicode has that many letters")
}

fn tensors(sizes: &Sizes) -> BTreeMap<String, Tensor> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut tensors = BTreeMap::new();
    let mut add = |name: &str, shape: &[usize], mean: f32, reach: f32| {
        let mut bytes = Vec::new();
        for _ in 0..shape.iter().product() {
            let unit = f32::from(random.i16(..)) / 32768.0;
            bytes.extend((mean + reach * unit).to_le_bytes());
        }
        let tensor = Tensor { dtype: Dtype::F32, shape: shape.into(), bytes };
        tensors.insert(format!("transformer.{name}"), tensor);
    };

    let width = sizes.width;
    add("wte.weight", &[sizes.vocabulary, width], 0.0, 0.5);
    add("wpe.weight", &[sizes.positions, width], 0.0, 0.5);
    let mut norms = vec!["ln_f".to_owned()];
    for layer in 0..sizes.layers {
        norms.extend([format!("h.{layer}.ln_1"), format!("h.{layer}.ln_2")]);
        for (name, inputs, outputs) in [
            ("attn.c_attn", width, 3 * width),
            ("attn.c_proj", width, width),
            ("mlp.c_fc", width, 4 * width),
            ("mlp.c_proj", 4 * width, width),
        ] {
            // Outputs are then a little larger than inputs, so that every layer sways the logits.
            let reach = 2.5 / (inputs as f32).sqrt();
            add(&format!("h.{layer}.{name}.weight"), &[inputs, outputs], 0.0, reach);
            add(&format!("h.{layer}.{name}.bias"), &[outputs], 0.0, 0.2);
        }
    }
    for norm in norms {
        add(&format!("{norm}.weight"), &[width], 1.0, 0.3);
        add(&format!("{norm}.bias"), &[width], 0.0, 0.2);
    }
    tensors
}

//! Step 5: feed the model a token at a time.
//!
//! A forward pass is about a hundred small operations, and the host pays for queuing each. They are
//! the same for every token, so they can be recorded once as a graph, which one call then replays.

use anyhow::{Result, ensure};
use cuvise::{Buffer, Graph, Stream};

use crate::model::{Model, State};

/// One text in the making.
pub struct Decoder<'a> {
    stream: &'a Stream,
    model: &'a Model<'a>,
    state: State,
    position: u32,
    recording: Option<Recording>,
}

struct Recording {
    graph: Graph,
    /// Each replay leaves its result here.
    logits: Buffer<f32>,
}

impl<'a> Decoder<'a> {
    /// A decoder that queues each kernel of each step.
    pub fn direct(stream: &'a Stream, model: &'a Model) -> Result<Self> {
        let state = State::new(stream, model.config)?;
        Ok(Self { stream, model, state, position: 0, recording: None })
    }

    /// A decoder that replays one recorded step.
    pub fn recorded(stream: &'a Stream, model: &'a Model) -> Result<Self> {
        let mut state = State::new(stream, model.config)?;
        // This is the ordinary forward pass. Its stream notes the work down and runs none of it.
        let (graph, logits) =
            stream.context().record(|stream| model.forward(stream, &mut state))?;
        let recording = Some(Recording { graph, logits });
        Ok(Self { stream, model, state, position: 0, recording })
    }

    /// Appends a token to the text, and returns the logits for the one after it.
    pub fn step(&mut self, token: u32) -> Result<Vec<f32>> {
        let config = self.model.config;
        ensure!(
            token < config.vocabulary,
            "the model has no token {token}: is the tokenizer its own?"
        );
        ensure!(self.position < config.positions, "the text fills all the model's positions");

        // A recording keeps its scalar arguments, so what changes goes in through buffers.
        self.stream.upload(&[token], &mut self.state.token)?;
        self.stream.upload(&[self.position], &mut self.state.position)?;
        self.position += 1;

        // The download waits for the kernels, and fails if one of them left its buffers.
        match &self.recording {
            Some(Recording { graph, logits }) => {
                self.stream.replay(graph)?;
                Ok(self.stream.to_host(logits)?)
            }
            None => {
                let logits = self.model.forward(self.stream, &mut self.state)?;
                Ok(self.stream.to_host(&logits)?)
            }
        }
    }
}

/// The token with the highest logit. Always taking it is greedy decoding.
pub fn likeliest(logits: &[f32]) -> u32 {
    let mut best = 0;
    for (token, &logit) in logits.iter().enumerate() {
        if logit > logits[best] {
            best = token;
        }
    }
    best as u32
}

//! Stepping through a function's body.

use super::lexer::{Lexer, Token};
use super::{Operand, Span};
use crate::Refusal;

/// One statement of a body.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Statement<'a> {
    Open,
    Close,
    Label(&'a str),
    /// A declaration, `.loc`, `.pragma` and so on. The span leaves out the semicolon.
    Directive {
        name: &'a str,
        span: Span,
    },
    Instruction(Instruction<'a>),
}

/// An instruction whose operands are still text.
#[derive(Clone, Debug)]
pub struct Instruction<'a> {
    /// When it runs.
    pub guard: Option<Guard<'a>>,
    /// The opcode and its modifiers: `ld.global.f32`.
    pub mnemonic: &'a str,
    /// From the guard to the semicolon, both included.
    pub span: Span,
    /// Where the operands are.
    pub operands: Span,
}

/// `@p` or `@!p`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard<'a> {
    /// The register.
    pub predicate: &'a str,
    /// Whether it has the `!`.
    pub is_negated: bool,
}

impl<'a> Instruction<'a> {
    /// The first word of the mnemonic.
    pub fn opcode(&self) -> &'a str {
        let end = self.mnemonic.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        &self.mnemonic[..end.unwrap_or(self.mnemonic.len())]
    }

    /// Parses the operands, given the module's text.
    ///
    /// # Errors
    ///
    /// If they are damaged, or nest too deeply.
    pub fn parse_operands(&self, text: &'a str) -> Result<Vec<Operand<'a>>, Refusal> {
        Operand::parse_list(text, self.operands.clone())
    }
}

/// The statements of one body, up to its closing brace.
#[derive(Debug)]
pub struct Statements<'a> {
    lexer: Lexer<'a>,
    start: usize,
    depth: usize,
}

impl<'a> Statements<'a> {
    /// Starts just inside an opening brace.
    pub fn new(text: &'a str, start: usize) -> Self {
        Self { lexer: Lexer::new(text, start), start, depth: 1 }
    }

    pub(super) fn position(&self) -> usize {
        self.lexer.at
    }

    /// The next statement, or `None` after the closing brace.
    ///
    /// # Errors
    ///
    /// If the body is damaged or cut short.
    #[inline(always)]
    pub fn read(&mut self) -> Result<Option<Statement<'a>>, Refusal> {
        let lexer = &mut self.lexer;
        let start = lexer.skip_blank()?;
        let mut guard = None;
        match lexer.byte(0) {
            _ if start >= lexer.text.len() => return Err(lexer.unclosed(self.start, b'{')),
            b'{' => {
                lexer.at += 1;
                self.depth = lexer.deeper(self.depth)?;
                return Ok(Some(Statement::Open));
            }
            b'}' => {
                lexer.at += 1;
                self.depth = self.depth.saturating_sub(1);
                return Ok((self.depth > 0).then_some(Statement::Close));
            }
            b';' => {
                lexer.at += 1;
                return Ok(Some(Statement::Directive { name: "", span: start..start }));
            }
            b'.' => return self.directive(start).map(Some),
            b'@' => {
                lexer.at += 1;
                let negated = lexer.eat(b'!')?;
                lexer.skip_blank()?;
                guard = Some(Guard { predicate: lexer.word(), is_negated: negated });
            }
            _ => {}
        }

        let name = if guard.is_some() { lexer.skip_blank()? } else { start };
        let mut mnemonic = lexer.word();
        let mut operands = lexer.skip_blank()?;
        if lexer.byte(0) == b':' {
            lexer.at += 1;
            return Ok(Some(Statement::Label(mnemonic)));
        }
        // Modifiers may stand apart from the opcode.
        while lexer.byte(0) == b'.' {
            lexer.word();
            mnemonic = lexer.slice(name..lexer.at);
            operands = lexer.skip_blank()?;
        }
        let end = self.finish()?;
        let span = start..end + 1;
        let operands = operands..end;
        Ok(Some(Statement::Instruction(Instruction { guard, mnemonic, span, operands })))
    }

    fn directive(&mut self, start: usize) -> Result<Statement<'a>, Refusal> {
        let name = self.lexer.directive()?.unwrap_or_default();
        let end = match name {
            ".loc" => skip_location(&mut self.lexer)?,
            ".file" => skip_file(&mut self.lexer)?,
            _ => self.finish()?,
        };
        Ok(Statement::Directive { name, span: start..end })
    }

    /// Moves past the semicolon, and returns where it was.
    #[inline(always)]
    fn finish(&mut self) -> Result<usize, Refusal> {
        self.lexer.skip_to(b';')?;
        if self.lexer.at >= self.lexer.text.len() {
            return Err(self.lexer.unclosed(self.start, b'{'));
        }
        self.lexer.at += 1;
        Ok(self.lexer.at - 1)
    }
}

/// `.loc` has no semicolon: three numbers, then clauses that each follow a comma.
fn skip_location(lexer: &mut Lexer<'_>) -> Result<usize, Refusal> {
    loop {
        let end = lexer.at;
        lexer.skip_blank()?;
        match lexer.byte(0) {
            b'0'..=b'9' => drop(lexer.word()),
            b'+' => lexer.at += 1,
            b',' => {
                lexer.at += 1;
                if lexer.next()? == Token::Word("function_name") {
                    lexer.next()?;
                }
            }
            _ => return Ok(end),
        }
    }
}

/// `.file` has none either: a number, a name, and perhaps a time and a size.
pub(super) fn skip_file(lexer: &mut Lexer<'_>) -> Result<usize, Refusal> {
    while let Token::Number(_) | Token::Quoted(_) | Token::Punct(b',') = lexer.peek()? {
        lexer.next()?;
    }
    Ok(lexer.at)
}

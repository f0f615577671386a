//! A module's header and top-level items.

use super::lexer::{Lexer, Token};
use super::signature::SignatureParts;
use super::statement::skip_file;
use super::{Linkage, Space, Span, Statement, Statements, Variable};
use crate::text::sniff;
use crate::{PtxVersion, Refusal, RefusalKind, Signature, Target};

/// The directives that open a module.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Header {
    pub version: PtxVersion,
    /// From `.version` to the end of its number.
    pub version_span: Span,
    /// The last architecture named, which is the one that counts.
    pub target: Target,
    /// Every architecture named.
    pub target_spans: Vec<Span>,
    /// The `debug` option, with the comma before it.
    pub debug: Option<Span>,
    /// Just past the last `.target`.
    pub(crate) end: usize,
}

/// A function's attribute, such as `.maxntid 256, 1, 1`.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Attribute<'a> {
    pub name: &'a str,
    pub values: Vec<u64>,
    pub span: Span,
}

/// A kernel or a device function, defined or only declared.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Function<'a> {
    pub name: &'a str,
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    pub attributes: Vec<Attribute<'a>>,
    /// Where to start [`Statements`].
    pub body: Option<usize>,
    /// Where its declaration starts, linkage included.
    pub start: usize,
    pub at: usize,
    /// Just past its body, or its attributes if it has none.
    pub end: usize,
}

impl<'a> Function<'a> {
    /// What it takes, if it is a kernel.
    pub fn signature(&self) -> Signature {
        let mut end = 0_u32;
        let parameters = self.parameters.iter().map(|parameter| {
            let size = u32::try_from(parameter.size()?).ok()?;
            let start =
                end.checked_next_multiple_of(u32::try_from(parameter.alignment()?).ok()?)?;
            end = start.checked_add(size)?;
            Some(start..end)
        });
        let parts = SignatureParts {
            parameters: parameters.collect(),
            max_block: self.extent(".maxntid"),
            required_block: self.extent(".reqntid"),
        };
        parts.named(self.name)
    }

    /// Parses the signature that follows `.callprototype`, from `start`.
    pub(crate) fn parse_prototype(text: &'a str, start: usize) -> Result<Self, Refusal> {
        function(&mut Lexer::new(text, start), Linkage::Private, false)
    }

    /// The value of an attribute with up to three dimensions.
    pub fn extent(&self, name: &str) -> Option<[u32; 3]> {
        let values = &self.attributes.iter().find(|attribute| attribute.name == name)?.values;
        let value =
            |axis| values.get(axis).map_or(1, |&n: &u64| u32::try_from(n).unwrap_or(u32::MAX));
        Some([0, 1, 2].map(value))
    }
}

/// Something at the top level of a module.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Item<'a> {
    Function(Function<'a>),
    Variable(Variable<'a>),
    AddressSize,
    File {
        index: u64,
        name: &'a str,
    },
    Alias {
        name: &'a str,
        of: &'a str,
    },
    Section {
        name: &'a str,
        span: Span,
    },
    /// Anything else, by its first word.
    Other {
        name: &'a str,
        span: Span,
    },
}

/// A parsed module.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Module<'a> {
    pub header: Header,
    pub items: Vec<Item<'a>>,
}

impl<'a> Module<'a> {
    /// Parses clean text.
    ///
    /// # Errors
    ///
    /// If the text is damaged or cut short.
    pub fn parse(text: &'a str) -> Result<Self, Refusal> {
        let header = Header::parse(text)?;
        let mut items = Vec::new();
        header.walk(text, |_| {}, |item, _| items.push(item))?;
        Ok(Self { header, items })
    }
}

impl Header {
    /// Parses the start of clean text.
    ///
    /// # Errors
    ///
    /// If the text is not PTX, or its header is damaged.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let mut lexer = Lexer::new(text, 0);
        let start = lexer.skip_blank()?;
        if lexer.next().ok() != Some(Token::Directive(".version")) {
            return Err(sniff::headerless(text.as_bytes()));
        }
        let number = if let Token::Number(number) = lexer.next()? { number } else { "" };
        let version =
            number.parse().map_err(|why| lexer.error(start, format!("`.version`: {why}")))?;
        let version_span = start..lexer.at;

        let mut target = None;
        let mut target_spans = Vec::new();
        let mut debug = None;
        while lexer.peek()? == Token::Directive(".target") {
            lexer.next()?;
            let mut before = lexer.at;
            while let Token::Word(word) = lexer.next()? {
                if word.starts_with("sm_") || word.starts_with("compute_") {
                    let unknown = |why| lexer.error(before, format!("`.target`: {why}"));
                    target = Some(word.parse::<Target>().map_err(unknown)?);
                    target_spans.push(lexer.at - word.len()..lexer.at);
                } else if word == "debug" && target.is_some() {
                    debug = Some(before..lexer.at);
                }
                before = lexer.at;
                if !lexer.eat(b',')? {
                    break;
                }
            }
        }
        let Some(target) = target else {
            let cause = "`.version` is not followed by a `.target` that names an architecture";
            let fix = "add a line such as `.target sm_75`";
            return Err(Refusal::new(RefusalKind::Malformed, cause, fix).at(text.as_bytes(), start));
        };
        Ok(Self { version, version_span, target, target_spans, debug, end: lexer.at })
    }

    /// Parses the rest of `text`. It shows `visit` every statement of every body, and gives `found`
    /// each item with the span of its declaration, which several variables may share.
    pub(crate) fn walk<'a>(
        &self,
        text: &'a str,
        mut visit: impl FnMut(&Statement<'a>),
        mut found: impl FnMut(Item<'a>, Span),
    ) -> Result<(), Refusal> {
        let lexer = &mut Lexer::new(text, self.end);
        let mut variables = Vec::new();
        loop {
            let start = lexer.skip_blank()?;
            let (linkage, directive) = Linkage::read(lexer)?;
            let name =
                match directive.map_or_else(|| lexer.next(), |it| Ok(Token::Directive(it)))? {
                    Token::End => return Ok(()),
                    Token::Punct(b';') => continue,
                    Token::Punct(b'}') => return Err(lexer.error(start, "this `}` closes nothing")),
                    Token::Directive(name) | Token::Word(name) => name,
                    Token::Punct(b'{') => {
                        lexer.at -= 1;
                        ""
                    }
                    _ => "",
                };
            if let Some(space) = Space::parse(name) {
                Variable::parse_all(lexer, linkage, space, |variable| variables.push(variable))?;
                if !lexer.eat(b';')? {
                    skip_unknown(lexer)?;
                }
                variables.drain(..).for_each(|it| found(Item::Variable(it), start..lexer.at));
            } else if matches!(name, ".entry" | ".func") {
                let mut function = function(lexer, linkage, name == ".entry")?;
                function.start = start;
                if lexer.eat(b'{')? {
                    function.body = Some(lexer.at);
                    let mut body = Statements::new(text, lexer.at);
                    while let Some(statement) = body.read()? {
                        visit(&statement);
                    }
                    lexer.at = body.position();
                    function.end = lexer.at;
                } else {
                    lexer.eat(b';')?;
                }
                found(Item::Function(function), start..lexer.at);
            } else if let Some(item) = other(lexer, name, start)? {
                found(item, start..lexer.at);
            }
        }
    }
}

fn other<'a>(
    lexer: &mut Lexer<'a>,
    name: &'a str,
    start: usize,
) -> Result<Option<Item<'a>>, Refusal> {
    let text = lexer.text.as_bytes();
    let refuse = |cause, fix| Err(Refusal::new(RefusalKind::Malformed, cause, fix).at(text, start));
    let mut ahead = lexer.clone();
    let item = match (name, ahead.next()?) {
        (".version", _) => {
            let cause = "a second `.version`: this looks like several modules joined together";
            return refuse(cause, "give each module to the linker as an input of its own");
        }
        (".address_size", Token::Number("32")) => {
            return refuse("the PTX is for 32-bit addresses", "compile it again for 64 bits");
        }
        (".address_size", Token::Number(_)) => {
            *lexer = ahead;
            return Ok(Some(Item::AddressSize));
        }
        (".file", Token::Number(index)) => {
            skip_file(lexer)?;
            return Ok(match (index.parse(), ahead.next()?) {
                (Ok(index), Token::Quoted(name)) => Some(Item::File { index, name }),
                _ => None,
            });
        }
        (".alias", Token::Word(name)) if ahead.eat(b',')? => match ahead.next()? {
            Token::Word(of) => Some(Item::Alias { name, of }),
            _ => None,
        },
        (".section", Token::Directive(name)) => {
            skip_unknown(lexer)?;
            return Ok(Some(Item::Section { name, span: start..lexer.at }));
        }
        _ => None,
    };
    skip_unknown(lexer)?;
    Ok(item.or(Some(Item::Other { name, span: start..lexer.at })))
}

/// Moves past a semicolon or a block, or up to the next item that we know.
fn skip_unknown(lexer: &mut Lexer<'_>) -> Result<(), Refusal> {
    loop {
        let before = lexer.at;
        match lexer.next()? {
            Token::End | Token::Punct(b';') => return Ok(()),
            Token::Punct(b'{') => return lexer.skip_group(b'{', b'}'),
            Token::Directive(name) if starts_item(name) => {
                lexer.at = before;
                return Ok(());
            }
            _ => {}
        }
    }
}

fn starts_item(directive: &str) -> bool {
    matches!(
        directive,
        ".entry" | ".func" | ".global" | ".const" | ".shared" | ".file" | ".section"
    ) || Linkage::parse(directive).is_some()
}

/// Parses from after `.entry` or `.func` to just before the body or semicolon.
fn function<'a>(
    lexer: &mut Lexer<'a>,
    linkage: Linkage,
    is_kernel: bool,
) -> Result<Function<'a>, Refusal> {
    let at = lexer.at;
    let mut function = Function { linkage, is_kernel, start: at, at, ..Function::default() };
    parse_attributes(lexer, &mut function.attributes)?;
    function.results = parameters(lexer)?;
    let Token::Word(name) = lexer.next()? else {
        return Err(lexer.error(at, "this function has no name"));
    };
    function.parameters = parameters(lexer)?;
    parse_attributes(lexer, &mut function.attributes)?;
    if lexer.peek()? == Token::End {
        return Err(lexer.error(at, format!("the text ends before the body of `{name:.80}`")));
    }
    Ok(Function { name, end: lexer.at, ..function })
}

fn parameters<'a>(lexer: &mut Lexer<'a>) -> Result<Vec<Variable<'a>>, Refusal> {
    let mut all = Vec::new();
    if !lexer.eat(b'(')? {
        return Ok(all);
    }
    let start = lexer.at;
    loop {
        let space = match lexer.next()? {
            Token::Punct(b')') => return Ok(all),
            Token::End => return Err(lexer.unclosed(start, b'(')),
            Token::Directive(".reg") => Space::Reg,
            Token::Directive(name) if name.starts_with(".param") => Space::Param,
            _ => continue,
        };
        all.extend(Variable::parse(lexer, Linkage::Private, space)?);
    }
}

fn parse_attributes<'a>(
    lexer: &mut Lexer<'a>,
    all: &mut Vec<Attribute<'a>>,
) -> Result<(), Refusal> {
    while let Token::Directive(name) = lexer.peek()?
        && !starts_item(name)
    {
        let start = lexer.skip_blank()?;
        lexer.next()?;
        if lexer.eat(b'(')? {
            lexer.skip_group(b'(', b')')?;
        }
        let mut values = Vec::new();
        loop {
            match lexer.peek()? {
                Token::Number(_) => values.extend(lexer.integer()?),
                Token::Quoted(_) | Token::Punct(b',') => drop(lexer.next()?),
                _ => break,
            }
        }
        if name == ".pragma" {
            lexer.eat(b';')?;
        }
        all.push(Attribute { name, values, span: start..lexer.at });
    }
    Ok(())
}

//! Declaring an enum together with its spellings.

/// An enum whose variants each stand for one word of PTX, with `parse`, `as_str` and `Display`.
macro_rules! keywords {
    ($(#[$doc:meta])* pub enum $name:ident { $($variant:ident = $spelling:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $spelling, "`")] $variant,)*
        }

        impl $name {
            /// The one that is spelled `word`, with no leading dot.
            pub fn parse(word: &str) -> Option<Self> {
                match word {
                    $($spelling => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// Its spelling, with no leading dot.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $spelling,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }
    };
}

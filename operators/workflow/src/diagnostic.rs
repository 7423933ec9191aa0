use std::ops::Range;

/// A mistake in a workflow file.
#[derive(Debug)]
pub struct Diagnostic {
    /// The explanation for the user.
    pub message: String,
    /// The bytes of the file that are wrong, if the mistake has a place.
    pub span: Option<Range<usize>>,
    /// The dotted key that is wrong or missing, if `span` only tells its step or its table. It is empty for a
    /// step as a whole.
    pub key: Option<String>,
}

impl Diagnostic {
    pub(crate) fn new(span: impl Into<Option<Range<usize>>>, message: impl ToString) -> Self {
        Self { message: message.to_string(), span: span.into(), key: None }
    }

    pub(crate) fn about(self, key: impl ToString) -> Self {
        Self { key: Some(key.to_string()), ..self }
    }

    /// Returns the mistake's line in the file's `text`, counted from 1.
    pub fn line_in(&self, text: &str) -> Option<usize> {
        let before = text.bytes().take(self.span.as_ref()?.start);
        Some(1 + before.filter(|&byte| byte == b'\n').count())
    }
}

/// Returns early with a [`Diagnostic`] at a span, or at `span => key`, formatted as by `format!`.
macro_rules! reject {
    ($span:expr => $key:expr, $($format:tt)*) => {
        return Err($crate::diagnostic::Diagnostic::new($span, format!($($format)*)).about($key))
    };
    ($span:expr, $($format:tt)*) => {
        return Err($crate::diagnostic::Diagnostic::new($span, format!($($format)*)))
    };
}
pub(crate) use reject;

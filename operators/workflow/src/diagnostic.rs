use std::ops::Range;

/// A mistake in a workflow file.
#[derive(Debug)]
pub struct Diagnostic {
    /// The explanation for the user.
    pub message: String,
    /// The bytes of the file that are wrong, if the mistake has a place.
    pub span: Option<Range<usize>>,
}

impl Diagnostic {
    pub(crate) fn new(span: impl Into<Option<Range<usize>>>, message: impl ToString) -> Self {
        Self { message: message.to_string(), span: span.into() }
    }

    /// Returns the mistake's line in the file's `text`, counted from 1.
    pub fn line_in(&self, text: &str) -> Option<usize> {
        let before = text.bytes().take(self.span.as_ref()?.start);
        Some(1 + before.filter(|&byte| byte == b'\n').count())
    }
}

/// Returns early with a [`Diagnostic`] at a span, formatted as by `format!`.
macro_rules! reject {
    ($span:expr, $($format:tt)*) => {
        return Err($crate::diagnostic::Diagnostic::new($span, format!($($format)*)))
    };
}
pub(crate) use reject;

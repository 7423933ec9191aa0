//! Keeps the comments that an edit of TOML would take with it.

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// Lists the comments of `text`, in order.
fn comments(text: &str) -> Vec<&str> {
    let found = Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
    found.map(|token| &text[token.span().start()..token.span().end()]).collect()
}

/// Returns `after` with each comment of `before` that it lacks, on lines of their own where the change begins.
pub(super) fn with_comments_of(before: &str, after: &str) -> String {
    let mut lost = comments(before);
    for kept in comments(after) {
        lost.iter().position(|it| *it == kept).map(|at| lost.remove(at));
    }
    let lines = |text| str::split_inclusive(text, '\n');
    let same_length = |pairs: &mut dyn Iterator<Item = (&str, &str)>| -> usize {
        pairs.take_while(|(one, other)| one == other).map(|(line, _)| line.len()).sum()
    };
    let start = same_length(&mut lines(before).zip(lines(after)));
    let end = after.len() - same_length(&mut lines(before).rev().zip(lines(after).rev()));
    // A line end within a string is no token.
    let line_ends = Source::new(after).lex().filter(|token| token.kind() == TokenKind::Newline);
    let place =
        line_ends.map(|token| token.span().end()).take_while(|&at| at <= start.min(end)).last();
    let (head, tail) = after.split_at(place.unwrap_or(0));
    [head]
        .into_iter()
        .chain(lost.into_iter().flat_map(|comment| [comment, "\n"]))
        .chain([tail])
        .collect()
}

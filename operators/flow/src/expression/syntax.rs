//! Parses expressions within limits that keep every walk over them shallow.

use std::{cell::RefCell, rc::Rc};

use foldhash::HashMap;
use sqlparser::{
    ast::{Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments},
    dialect::AnsiDialect,
    parser::{Parser, ParserError},
    tokenizer::{Token, Tokenizer},
};

const MAX_BYTES: usize = 256 * 1024;
/// Literals and commas are free, so an `IN` list may be long.
const MAX_WORDS: usize = 512;
const MAX_NESTING: usize = 32;

/// A node builds the same few plans over and over, and parsing would be a third of a small subtask.
pub(super) fn parse(text: &str) -> Result<Rc<Expr>, String> {
    const MOST_KEPT: usize = 64;
    const LONGEST_KEPT: usize = 256;
    thread_local!(static PARSED: RefCell<HashMap<String, Rc<Expr>>> = RefCell::default());
    PARSED.with_borrow_mut(|parsed| {
        if let Some(known) = parsed.get(text) {
            return Ok(known.clone());
        }
        let expression = Rc::new(parse_anew(text)?);
        if parsed.len() == MOST_KEPT {
            parsed.clear();
        }
        parsed.extend((text.len() <= LONGEST_KEPT).then(|| (text.to_owned(), expression.clone())));
        Ok(expression)
    })
}

fn parse_anew(text: &str) -> Result<Expr, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("an expression is at most {MAX_BYTES} bytes long"));
    }
    let tokens = Tokenizer::new(&AnsiDialect {}, text).tokenize_with_location();
    let tokens = tokens.map_err(|cause| format!("cannot read the expression: {cause}"))?;
    let is_free = |token: &Token| {
        use Token::{Comma, Number, SingleQuotedString, Whitespace};
        matches!(token, Comma | Number(..) | SingleQuotedString(_) | Whitespace(_))
    };
    if tokens.iter().filter(|token| !is_free(&token.token)).count() > MAX_WORDS {
        return Err(format!("an expression has at most {MAX_WORDS} names and operators"));
    }
    let parser = Parser::new(&AnsiDialect {}).with_recursion_limit(MAX_NESTING);
    let mut parser = parser.with_tokens_with_locations(tokens);
    let expression = parser.parse_expr().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => {
            format!("an expression nests at most {MAX_NESTING} deep")
        }
        ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => {
            format!("cannot read the expression: {cause}")
        }
    })?;
    match parser.peek_token().token {
        Token::EOF => Ok(expression),
        extra => Err(format!(
            "unexpected `{extra}`; a column name with spaces goes in double quotes, text in single ones"
        )),
    }
}

/// A plain call's lower-case name and its arguments. `*` is an absent argument.
pub(super) fn as_call(expression: &Expr) -> Option<(String, Vec<Option<&Expr>>)> {
    let Expr::Function(Function {
        name,
        args: FunctionArguments::List(list),
        parameters: FunctionArguments::None,
        filter: None,
        null_treatment: None,
        over: None,
        within_group,
        uses_odbc_syntax: _,
    }) = expression
    else {
        return None;
    };
    if list.duplicate_treatment.is_some() || !list.clauses.is_empty() || !within_group.is_empty() {
        return None;
    }
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(Some(argument)),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Some(None),
        _ => None,
    });
    Some((name.to_string().to_lowercase(), arguments.collect::<Option<_>>()?))
}

//! Access control: only the console's own page, or a client that has the token, is served.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use crate::state::{ApiError, Console, Shared};

/// The content security policy: no script, style or frame from anywhere else, and none from the served files.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

impl Console {
    /// Tells whether `given` is the token, in constant time.
    fn is_token(&self, given: &str) -> bool {
        blake3::hash(given.as_bytes()) == blake3::hash(self.token.as_bytes())
    }

    /// Returns a name with the port in it, since browsers share cookies among the ports of a host.
    fn cookie_name(&self) -> String {
        format!("swathflow-{}", self.port)
    }

    fn knows_token(&self, headers: &HeaderMap) -> bool {
        let cookies = text(headers, "cookie").unwrap_or_default().split("; ");
        let cookies = cookies.filter_map(|cookie| cookie.split_once('='));
        let mut given =
            (cookies.filter(|(name, _)| *name == self.cookie_name()).map(|(_, value)| value))
                .chain(text(headers, "authorization").and_then(|it| it.strip_prefix("Bearer ")));
        given.any(|token| self.is_token(token))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Tells whether a request comes from the console's own page. Another host name is another site's, even if it
/// leads here. The port may be that of a tunnel.
fn is_from_here(headers: &HeaderMap, is_opening: bool) -> bool {
    let host = text(headers, "host").unwrap_or_default();
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].contains(&name)
        && text(headers, "origin").is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
        && (is_opening
            || text(headers, "sec-fetch-site")
                .is_none_or(|it| ["same-origin", "none"].contains(&it)))
}

/// Puts axum's plain-text refusal of a malformed query or body into JSON.
async fn in_json(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error()
        || text(response.headers(), "content-type") == Some("application/json")
    {
        return response;
    }
    let said = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    ApiError(status, String::from_utf8_lossy(&said).into_owned()).into_response()
}

pub(super) async fn admit(State(console): Shared, request: Request, next: Next) -> Response {
    let is_opening = request.uri().path() == "/";
    let offered =
        request.uri().query().and_then(|it| it.strip_prefix("token=")).filter(|_| is_opening);
    let mut response = if !is_from_here(request.headers(), is_opening) {
        let message = "the request's Host or Origin is not this console's";
        ApiError(StatusCode::FORBIDDEN, message.to_owned()).into_response()
    } else if offered.is_some_and(|token| console.is_token(token)) {
        // The token leaves the address bar and the history.
        let cookie =
            format!("{}={}; HttpOnly; SameSite=Lax; Path=/", console.cookie_name(), console.token);
        ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
    } else if console.knows_token(request.headers()) {
        in_json(next.run(request).await).await
    } else {
        let advice = "open the address that `swathflow serve` has printed, with its token";
        match is_opening {
            true => (StatusCode::UNAUTHORIZED, advice).into_response(),
            false => ApiError(StatusCode::UNAUTHORIZED, advice.to_owned()).into_response(),
        }
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

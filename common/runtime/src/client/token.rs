//! Checks bearer tokens, and reads token files as kubectl does.
//!
//! Written by hand because kube panics on an inline token that is no valid header, and cannot send a token file that
//! ends in a line break, as one written by `echo` does. The tests show both.

use std::{fs, io};

use http::{HeaderValue, Request, header::AUTHORIZATION};
use kube::{
    client::{AuthError, Body},
    config::AuthInfo,
};
use secrecy::ExposeSecret;

/// Takes the token file out of `user`, and gives a function that puts the file's current token on a request.
pub(super) fn take_file(
    user: &mut AuthInfo,
) -> Result<impl FnMut(Request<Body>) -> Request<Body> + Clone + use<>, AuthError> {
    // As in kube, an inline token wins over the file, and the file over a credential plugin.
    let mut file = None;
    if let Some(token) = &user.token {
        header(token.expose_secret())?;
    } else if let Some(path) = user.token_file.take() {
        (file, user.exec) = (Some((read(&path)?, path)), None);
    }
    Ok(move |mut request: Request<Body>| {
        if let Some((token, path)) = &mut file {
            // Token files are rotated. While one is missing or empty, its last token is used.
            *token = read(path).unwrap_or_else(|_| token.clone());
            request.headers_mut().insert(AUTHORIZATION, token.clone());
        }
        request
    })
}

fn read(path: &str) -> Result<HeaderValue, AuthError> {
    let unreadable = |error| AuthError::ReadTokenFile(error, path.into());
    match fs::read_to_string(path).map_err(unreadable)?.trim() {
        "" => Err(unreadable(io::ErrorKind::UnexpectedEof.into())),
        token => header(token),
    }
}

fn header(token: &str) -> Result<HeaderValue, AuthError> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(AuthError::InvalidBearerToken)?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use kube::client::ConfigExt;
    use tower::{BoxError, Layer, ServiceExt, service_fn};

    use super::*;

    fn config(user: AuthInfo) -> kube::Config {
        let mut config = kube::Config::new("https://127.0.0.1".parse().unwrap());
        config.auth_info = user;
        config
    }

    #[tokio::test]
    async fn a_token_file_is_trimmed_and_followed_where_kube_cannot_send_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "first\n").unwrap();
        let mut user = AuthInfo { token_file: file.path().to_str().map(Into::into), ..AuthInfo::default() };

        let by_kube = config(user.clone()).auth_layer().unwrap().unwrap();
        let by_kube =
            by_kube.layer(service_fn(|_: Request<Body>| async { Ok::<_, BoxError>(http::Response::new(())) }));
        let error = by_kube.oneshot(Request::new(Body::empty())).await.unwrap_err();
        assert!(error.to_string().contains("invalid bearer token"), "{error}");

        let mut authorize = take_file(&mut user).unwrap();
        for (content, sent) in [("first\n", "first"), (" \tsecond\r\n\n", "second"), ("", "second"), ("a\nb", "second")]
        {
            fs::write(&file, content).unwrap();
            assert_eq!(authorize(Request::new(Body::empty())).headers()[AUTHORIZATION], format!("Bearer {sent}"));
        }
    }

    #[test]
    fn a_token_that_is_no_header_is_an_error_where_kube_panics() {
        let mut user = AuthInfo { token: Some("hunter2\nhunter2".into()), ..AuthInfo::default() };
        let by_kube = config(user.clone());
        assert!(std::panic::catch_unwind(|| by_kube.auth_layer().is_ok()).is_err());
        assert!(matches!(take_file(&mut user), Err(AuthError::InvalidBearerToken(_))));
    }
}

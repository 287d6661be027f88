//! Asking an OpenID Connect provider who someone is, by the code flow with PKCE.

use std::{io, net::IpAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::http::{Request, header};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::future::BoxFuture;
use openidconnect::{
    AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope, TokenResponse,
    core::{CoreAuthPrompt, CoreAuthenticationFlow, CoreClient, CoreProviderMetadata},
};
use serde_json::Value;
use tiller_config::{Identity, SignOn};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 1 << 20;

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

/// It is discovered afresh for each step, so keys that it has rotated are never missed.
pub(crate) struct Provider<'a> {
    sign_on: &'a SignOn,
    client: Client,
    http: Http,
}

/// The secrets of one attempt. The browser that began it keeps them, so a stranger can make the hub keep nothing.
pub(crate) struct Attempt {
    pub(crate) state: String,
    nonce: String,
    verifier: String,
}

impl Attempt {
    pub(crate) fn to_cookie(&self) -> String {
        format!("{}.{}.{}", self.state, self.nonce, self.verifier)
    }

    pub(crate) fn from_cookie(cookie: &str) -> Option<Self> {
        let mut parts = cookie.split('.').map(String::from);
        Some(Self { state: parts.next()?, nonce: parts.next()?, verifier: parts.next()? })
    }
}

impl<'a> Provider<'a> {
    pub(crate) async fn discover(sign_on: &'a SignOn, callback: String) -> Result<Self> {
        let issuer = issuer(sign_on)?;
        let http = Http(tiller_models::http_client_builder(issuer.url(), TIMEOUT).timeout(TIMEOUT).build()?);
        let metadata = CoreProviderMetadata::discover_async(issuer, &http).await;
        let metadata = metadata.with_context(|| format!("cannot discover the provider {}", sign_on.issuer))?;
        let (id, secret) = (ClientId::new(sign_on.client_id.clone()), sign_on.client_secret.clone());
        let client = CoreClient::from_provider_metadata(metadata, id, secret.map(ClientSecret::new));
        Ok(Self { sign_on, client: client.set_redirect_uri(RedirectUrl::new(callback)?), http })
    }

    /// Where to send the browser. With `asks_again`, the provider does not go by its own session.
    pub(crate) fn begin(&self, asks_again: bool) -> (Url, Attempt) {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let scopes = ["email", "profile"].map(String::from).into_iter().chain(self.sign_on.scopes.iter().cloned());
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let request = self.client.authorize_url(flow, CsrfToken::new_random, Nonce::new_random);
        let request = request.add_scopes(scopes.map(Scope::new)).set_pkce_challenge(challenge);
        let (url, state, nonce) = if asks_again { request.add_prompt(CoreAuthPrompt::Login) } else { request }.url();
        let [state, nonce, verifier] = [state.secret(), nonce.secret(), verifier.secret()].map(String::clone);
        (url, Attempt { state, nonce, verifier })
    }

    pub(crate) async fn finish(&self, attempt: Attempt, code: String) -> Result<Identity> {
        let exchange = self.client.exchange_code(AuthorizationCode::new(code))?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        let tokens = exchange.request_async(&self.http).await.context("the provider did not take the code")?;
        let token = tokens.id_token().context("the provider gave no ID token")?;
        let subject = (token.claims(&self.client.id_token_verifier(), &Nonce::new(attempt.nonce)))
            .map(|verified| verified.subject().to_string())
            .context("the ID token is not valid")?;

        // The library keeps only the standard claims, and the name of the one for groups is the admin's to choose.
        let payload = URL_SAFE_NO_PAD.decode(token.to_string().split('.').nth(1).unwrap_or_default())?;
        let mut sources = vec![serde_json::from_slice::<Value>(&payload)?];
        let groups_claim = self.sign_on.groups_claim.as_deref().unwrap_or("groups");
        let is_whole = sources[0]["email"].is_string() && claim(&sources[0], groups_claim).is_some();
        if let Some(url) = self.client.user_info_url().filter(|_| !is_whole) {
            let bearer = format!("Bearer {}", tokens.access_token().secret());
            let request = Request::get(url.as_str()).header(header::AUTHORIZATION, bearer).body(Vec::new())?;
            let answer = self.http.send(request).await?;
            ensure!(answer.status().is_success(), "the provider's UserInfo answered {}", answer.status());
            let more: Value = serde_json::from_slice(answer.body()).context("the provider's UserInfo is not JSON")?;
            ensure!(more["sub"] == subject.as_str(), "the provider's UserInfo is of someone else");
            sources.push(more);
        }
        Ok(identity(self.sign_on.issuer.clone(), subject, &sources, groups_claim))
    }
}

fn identity(issuer: String, subject: String, sources: &[Value], groups_claim: &str) -> Identity {
    // Some providers write the boolean as a string.
    let is_verified = |claims: &&Value| claims["email_verified"] == true || claims["email_verified"] == "true";
    let email = sources.iter().filter(is_verified).find_map(|claims| claims["email"].as_str());
    let text = |name: &str| sources.iter().find_map(|claims| claims[name].as_str()).map(String::from);
    let groups = sources.iter().find_map(|claims| claim(claims, groups_claim));
    let groups = groups.map_or(&[][..], |groups| groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice));
    Identity {
        issuer,
        subject,
        // Unicode's lower case would make the Kelvin sign a `k`.
        email: email.filter(|email| email.contains('@')).map(str::to_ascii_lowercase),
        name: text("name").or_else(|| text("preferred_username")),
        groups: groups.iter().filter_map(Value::as_str).map(String::from).collect(),
    }
}

/// By its whole name, which may be a URL, or else by a dotted path.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |outer, part| outer.get(part)))
}

pub(crate) fn issuer(sign_on: &SignOn) -> Result<IssuerUrl> {
    let issuer = IssuerUrl::new(sign_on.issuer.clone()).ok().filter(|issuer| is_private(issuer.url()));
    issuer.with_context(|| format!("the issuer in sign-on.json must be an https address, not {:?}", sign_on.issuer))
}

/// Whether what is sent there is hidden from the network.
pub(crate) fn is_private(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

/// Our own client, with the user's proxies and certificates, in the form that the library takes.
struct Http(reqwest::Client);

impl Http {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let request = reqwest::Request::try_from(request)?;
        ensure!(is_private(request.url()), "the provider names {}, which is not https", request.url());
        let mut answer = self.0.execute(request).await?;
        let mut whole = HttpResponse::default();
        (*whole.status_mut(), *whole.headers_mut()) = (answer.status(), answer.headers().clone());
        while let Some(chunk) = answer.chunk().await? {
            whole.body_mut().extend_from_slice(&chunk);
            ensure!(whole.body().len() <= MAX_ANSWER_BYTES, "the provider's answer is over 1 MiB");
        }
        Ok(whole)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move { self.send(request).await.map_err(|error| io::Error::other(format!("{error:#}"))) })
    }
}

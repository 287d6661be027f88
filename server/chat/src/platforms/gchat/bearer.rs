//! Checking the token that comes with each of Google Chat's requests.
//!
//! By the app's settings it is either Chat's own, for the project's number, or an OpenID token for the endpoint's
//! address. The first has no address for an issuer, which an OpenID library insists on.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use reqwest::Method;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use crate::{http::Http, platform::Setup};

const CHAT: &str = "chat@system.gserviceaccount.com";
const KEYS_HOST: &str = "https://www.googleapis.com";
const CLOCK_SKEW_SECONDS: i64 = 300;
const KEYS_LIFETIME: Duration = Duration::from_secs(3600);
/// Anyone can name a key that is not known, and must not be able to make a request to Google of each.
const FETCH_SPACING: Duration = Duration::from_secs(60);

pub(super) struct Verifier {
    http: Http,
    project_number: Option<String>,
    endpoint: Option<String>,
    chat_keys: Keys,
    openid_keys: Keys,
}

struct Keys {
    url: String,
    fetched: Mutex<Option<(Value, Instant)>>,
}

impl Verifier {
    pub(super) fn new(setup: &Setup) -> Result<Self> {
        let (project_number, endpoint) = (setup.get("project-number"), setup.webhook_url.clone().map(String::from));
        ensure!(
            project_number.is_some() || endpoint.is_some(),
            "give --project-number and --base-url, by which Google's requests are known to be for this app"
        );
        ensure!(
            project_number.as_ref().is_none_or(|number| number.parse::<u64>().is_ok()),
            "--project-number takes the project's number, not its id. The Cloud console's Welcome page shows both"
        );
        let host = if setup.is_redirected { &setup.api_url } else { KEYS_HOST };
        let keys = |path: &str| Keys { url: format!("{host}/{path}"), fetched: Mutex::default() };
        Ok(Self {
            // Its own, so that a limit on messages does not hold up a request.
            http: Http::new(&host.parse()?)?,
            project_number,
            endpoint,
            chat_keys: keys(&format!("service_accounts/v1/jwk/{CHAT}")),
            openid_keys: keys("oauth2/v3/certs"),
        })
    }

    pub(super) async fn check(&self, authorization: &str) -> Result<()> {
        let token = authorization.strip_prefix("Bearer ").and_then(|token| token.rsplit_once('.'));
        let (signed, signature) = token.context("it has no token")?;
        let (header, claims) = signed.split_once('.').context("its token is malformed")?;
        let parse = |part| anyhow::Ok(serde_json::from_slice::<Value>(&decode(part)?)?);
        let (header, claims) = (parse(header)?, parse(claims)?);

        let key = self.keys_for(&claims)?.find(&self.http, &header["kid"]).await?;
        let part = |name: &str| decode(key[name].as_str().unwrap_or_default());
        let key = RsaPublicKeyComponents { n: part("n")?, e: part("e")? };
        let verdict = key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)?);
        verdict.ok().context("its signature is wrong")?;

        let now = Timestamp::now().as_second();
        let is_issued = claims["iat"].as_i64().is_some_and(|issued| issued <= now + CLOCK_SKEW_SECONDS);
        let is_live = claims["exp"].as_i64().is_some_and(|expiry| expiry >= now - CLOCK_SKEW_SECONDS);
        ensure!(is_issued && is_live, "its token has expired, or this machine's clock is wrong");
        Ok(())
    }

    /// The keys that must have signed these claims, if they are Chat's and meant for this app.
    fn keys_for(&self, claims: &Value) -> Result<&Keys> {
        let is_for = |audience: &Option<String>| audience.as_ref().is_some_and(|audience| claims["aud"] == *audience);
        match claims["iss"].as_str() {
            Some(CHAT) => {
                ensure!(is_for(&self.project_number), "its token is not for this --project-number");
                Ok(&self.chat_keys)
            }
            Some("https://accounts.google.com" | "accounts.google.com") => {
                ensure!(is_for(&self.endpoint), "its token is not for this --base-url");
                // Google signs a token for any address to anyone who asks, so only the account shows whose it is.
                let add_on = |number| format!("service-{number}@gcp-sa-gsuiteaddons.iam.gserviceaccount.com");
                let is_add_on = self.project_number.as_ref().is_some_and(|number| claims["email"] == add_on(number));
                ensure!(
                    claims["email_verified"] == true && (claims["email"] == CHAT || is_add_on),
                    "its token is neither Chat's nor that of the add-on with this --project-number"
                );
                Ok(&self.openid_keys)
            }
            _ => bail!("its token is not Google's"),
        }
    }
}

impl Keys {
    async fn find(&self, http: &Http, id: &Value) -> Result<Value> {
        let within = |set: &Value| set["keys"].as_array()?.iter().find(|key| key["kid"] == *id).cloned();
        let mut fetched = self.fetched.lock().await;
        let is_fresh = |(set, at): &(Value, Instant)| {
            at.elapsed() < if within(set).is_some() { KEYS_LIFETIME } else { FETCH_SPACING }
        };
        if !fetched.as_ref().is_some_and(is_fresh) {
            let set = http.send(http.request(Method::GET, &self.url)).await?.success("/error/message")?;
            *fetched = Some((set, Instant::now()));
        }
        fetched.as_ref().and_then(|(set, _)| within(set)).context("its token's key is not one of Google's")
    }
}

fn decode(part: &str) -> Result<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok().context("its token is malformed")
}

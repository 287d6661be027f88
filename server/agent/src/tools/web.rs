//! Fetching a page, and getting leave to reach an address.

use std::net::SocketAddr;

use serde::Deserialize;
use tiller_protocol::Approval;
use tiller_web::{Destination, Fetched, Leave, MAX_REDIRECTS, Url, Zone};

use super::{Call, Setback};
use crate::gate::{Consent, Effect};

const PART_BYTES: usize = 24_000;

#[derive(Deserialize)]
pub(super) struct WebFetch {
    pub(super) url: String,
    part: Option<usize>,
}

impl WebFetch {
    pub(super) async fn run(self, call: &mut Call<'_>) -> Result<String, Setback> {
        let (mut url, mut leave) = (parse_url(&self.url)?, Leave::default());
        for redirects in 0..=MAX_REDIRECTS {
            let verb = if redirects == 0 { "Fetch" } else { "Follow a redirect to" };
            let (addresses, _) = reach(call, &url, &format!("{verb} {url}?"), &mut leave).await?;
            let fetched = call.turn.unless_cancelled(tiller_web::fetch(&url, &addresses)).await?;
            match fetched.map_err(|error| Setback::Failed(format!("Cannot fetch {url}: {error:#}")))? {
                Fetched::Redirect(next) => url = next,
                Fetched::Page(page) if redirects == 0 => return part_of(&page, self.part),
                Fetched::Page(page) => return Ok(format!("[From {url}]\n{}", part_of(&page, self.part)?)),
            }
        }
        Err(Setback::Failed(format!("{} redirects too often.", self.url)))
    }
}

pub(super) fn parse_url(address: &str) -> Result<Url, Setback> {
    tiller_web::parse_url(address).map_err(|error| Setback::Mistake(format!("{error:#}")))
}

/// Widens `leave` through the gate until it covers `url`. Returns its addresses, and the zones that a person allowed.
pub(super) async fn reach(
    call: &mut Call<'_>,
    url: &Url,
    question: &str,
    leave: &mut Leave,
) -> Result<(Vec<SocketAddr>, Vec<Zone>), Setback> {
    let (to, mut by_user) = (Destination::of(url), Vec::new());
    leave.own_ports = call.task().launcher.ports().iter().map(|port| (port.inside, port.host)).collect();
    loop {
        let zone = match call.turn.unless_cancelled(leave.route(&to)).await? {
            Ok(addresses) => return Ok((addresses, by_user)),
            Err(zone) => zone,
        };
        by_user.extend((permit(call, zone, question).await? == Consent::User).then_some(zone));
        leave.grant(&to, zone);
    }
}

pub(super) async fn permit(call: &mut Call<'_>, zone: Zone, question: &str) -> Result<Consent, Setback> {
    call.permit(&Effect::Visit(zone), || Approval { title: question.into(), ..Approval::default() }).await
}

/// A long page comes in parts, counted from 1.
pub(super) fn part_of(page: &str, part: Option<usize>) -> Result<String, Setback> {
    let (part, parts) = (part.unwrap_or(1), page.len().div_ceil(PART_BYTES).max(1));
    if !(1..=parts).contains(&part) {
        return Err(Setback::Mistake(format!("There is no part {part}: the last is {parts}.")));
    }
    let [start, end] = [part - 1, part].map(|edge| page.floor_char_boundary(edge * PART_BYTES));
    let more = if parts > 1 { format!("\n[Part {part} of {parts}.]") } else { String::new() };
    Ok(format!("{}{more}", &page[start..end]))
}

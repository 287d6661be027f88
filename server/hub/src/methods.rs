//! The hub's own methods, and the way from a method's name to whatever answers it.

use std::sync::Arc;

use anyhow::{Result, bail};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tiller_agent::{Options, Serves};
use tiller_protocol::*;

use crate::daemon::Hub;

/// The hub, as its own connections reach it.
pub(crate) struct Local(pub(crate) Arc<Hub>);

impl tiller_rpc::Hub for Local {
    fn call<'a>(&'a self, client: &'a Options, method: &'a str, params: Value) -> BoxFuture<'a, Result<Value>> {
        macro_rules! dispatch {
            ($($name:literal $params:ident -> $result:ty: $role:ident,)*) => {
                match method {
                    $($name => self.answer::<$params>(with_inherited(params, client)?).await,)*
                    _ => bail!("the hub has no method {method}"),
                }
            };
        }
        Box::pin(async move { with_hub_methods!(dispatch) })
    }
}

impl Local {
    async fn answer<M: Method>(&self, params: Value) -> Result<Value>
    where
        Self: Serves<M>,
    {
        let params: M = serde_path_to_error::deserialize(params)?;
        Ok(serde_json::to_value(self.call(params).await?)?)
    }
}

/// Completes the `assignment` that a method's parameters may have.
pub fn with_inherited(mut params: Value, client: &Options) -> Result<Value> {
    if let Some(assignment) = params.get_mut("assignment").filter(|assignment| !assignment.is_null()) {
        let given = serde_path_to_error::deserialize(assignment.take())?;
        *assignment = serde_json::to_value(tiller_automation::inherit(given, client)?)?;
    }
    Ok(params)
}

impl Serves<GetHubStatus> for Local {
    async fn call(&self, _: GetHubStatus) -> Result<HubStatus> {
        Ok(self.0.status().await)
    }
}

impl Serves<Listen> for Local {
    async fn call(&self, params: Listen) -> Result<HubStatus> {
        self.0.listen(params).await?;
        Ok(self.0.status().await)
    }
}

impl Serves<StopHub> for Local {
    async fn call(&self, StopHub { drain }: StopHub) -> Result<()> {
        self.0.stop(drain == Some(true));
        Ok(())
    }
}

impl Serves<RunInHub> for Local {
    async fn call(&self, RunInHub { assignment }: RunInHub) -> Result<TaskRef> {
        self.0.runner.hand_over(assignment).await
    }
}

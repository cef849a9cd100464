//! What a host serves at its `http` address.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use jadeflow_fleet::Metrics;
use metrics_exporter_prometheus::PrometheusBuilder;
use metrics_util::MetricKindMask;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::Error;

/// Serves until it is dropped.
pub(crate) type Server = AbortOnDropHandle<()>;

/// A gauge that is no longer set, such as that of an ended service, goes after this long.
const STALE: Duration = Duration::from_secs(30);

/// Serves `/metrics`, and returns `metrics` with the recorder behind it.
pub(crate) async fn serve(
    address: SocketAddr,
    metrics: Metrics,
) -> Result<(Server, Metrics), Error> {
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .map_err(|cause| Error::Failed(format!("cannot serve HTTP on {address}: {cause}")))?;
    let recorder =
        PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, Some(STALE)).build_recorder();
    let handle = recorder.handle();
    let page = async move || ([(CONTENT_TYPE, "text/plain; version=0.0.4")], handle.render());
    let routes = Router::new().route("/metrics", get(page));
    let server = tokio::spawn(async { _ = axum::serve(listener, routes).await });
    Ok((AbortOnDropHandle::new(server), metrics.and(Arc::new(recorder))))
}

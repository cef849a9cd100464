//! What a host serves at its `http` address.

mod influx;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use jadeflow_fleet::{Gateway, Metrics};
use jadeflow_topology::Token;
use metrics_exporter_prometheus::PrometheusBuilder;
use metrics_util::MetricKindMask;
use tokio::{net::TcpListener, sync::oneshot, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Error;

/// A gauge that is no longer set, such as that of an ended service, goes after this long.
const STALE: Duration = Duration::from_secs(30);
/// How long a stopping host lets its last replies go out.
const FAREWELL: Duration = Duration::from_secs(1);

/// An address that is held, at which requests wait until it is served.
pub(crate) struct Port {
    listener: TcpListener,
    routes: Router,
}

/// Serves until it is dropped.
pub(crate) struct Server {
    task: AbortOnDropHandle<()>,
    running: oneshot::Sender<()>,
}

impl Port {
    /// Also returns `metrics` with the recorder behind `/metrics`.
    pub async fn bind(address: SocketAddr, metrics: Metrics) -> Result<(Self, Metrics), Error> {
        let listener = TcpListener::bind(address).await;
        let listener = listener
            .map_err(|cause| Error::Failed(format!("cannot serve HTTP on {address}: {cause}")))?;
        let builder = PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, Some(STALE));
        let recorder = builder.build_recorder();
        let handle = recorder.handle();
        let page = async move || ([(CONTENT_TYPE, "text/plain; version=0.0.4")], handle.render());
        let routes = Router::new().route("/metrics", get(page));
        Ok((Self { listener, routes }, metrics.and(Arc::new(recorder))))
    }

    /// Serves `/metrics` and, with a gateway, InfluxDB's paths.
    pub fn serve(self, gateway: Option<Gateway>, token: Option<Token>) -> Server {
        let writes = gateway.map(|gateway| influx::routes(gateway, token)).unwrap_or_default();
        let service = self.routes.merge(writes).into_make_service_with_connect_info::<SocketAddr>();
        let (running, stopped) = oneshot::channel();
        let server =
            axum::serve(self.listener, service).with_graceful_shutdown(async { _ = stopped.await });
        Server { task: AbortOnDropHandle::new(tokio::spawn(async { _ = server.await })), running }
    }
}

impl Server {
    /// Waits until the address is free.
    pub async fn stop(self) {
        drop(self.running);
        _ = timeout(FAREWELL, self.task).await;
    }
}

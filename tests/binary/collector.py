"""An OTLP/HTTP collector. It prints its port, and adds each span and data point to the file that it is given."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def plain(value):
    kind = value.WhichOneof("value")
    return [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def attributes(*owners):
    return {pair.key: plain(pair.value) for owner in owners for pair in owner.attributes}


def spans(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield attributes(group.resource, span) | {
                "span": span.name,
                "kind": span.SpanKind.Name(span.kind),
                "trace": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parent": span.parent_span_id.hex(),
                "start": span.start_time_unix_nano,
                "end": span.end_time_unix_nano,
                "failed": span.status.code == span.status.STATUS_CODE_ERROR,
            }


def points(body):
    for group in ExportMetricsServiceRequest.FromString(body).resource_metrics:
        for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
            named = {"metric": metric.name, "unit": metric.unit}
            for point in metric.histogram.data_points:
                yield attributes(point) | named | {"count": point.count, "sum": point.sum}
            for point in metric.sum.data_points:
                yield attributes(point) | named | {"sum": point.as_double}


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        rows = {"/v1/traces": spans, "/v1/metrics": points}[self.path](body)
        raw = {"path": self.path, "token": self.headers["x-token"], "bytes": body.decode("latin-1")}
        with open(sys.argv[1], "a") as file:
            file.writelines(json.dumps(row) + "\n" for row in [raw, *rows])
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()


server = HTTPServer(("127.0.0.1", 0), Collector)
print(server.server_port, flush=True)
server.serve_forever()

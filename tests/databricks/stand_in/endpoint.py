"""A SQL warehouse's address on loopback: the Thrift calls that the connector makes, OAuth, and a volume's files."""

import base64
import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pyarrow as pa
from databricks.sql.thrift_api.TCLIService import TCLIService, ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocolAccelerated
from thrift.transport.TTransport import TMemoryBuffer

TOKEN, CLIENT_ID, CLIENT_SECRET = "dapi-of-the-tests", "principal", "dose-of-the-tests"
HTTP_PATH = "/sql/1.0/warehouses/tests"
_ISSUED = "issued-by-oauth"
_FINE = ttypes.TStatus(ttypes.TStatusCode.SUCCESS_STATUS)
_TYPE_IDS = [
    (pa.types.is_boolean, "BOOLEAN"),
    (pa.types.is_integer, "BIGINT"),
    (pa.types.is_floating, "DOUBLE"),
    (pa.types.is_decimal, "DECIMAL"),
    (pa.types.is_timestamp, "TIMESTAMP"),
    (pa.types.is_date, "DATE"),
    (pa.types.is_binary, "BINARY"),
]


@contextmanager
def serving(warehouse):
    """Gives the URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.warehouse, server.url = warehouse, f"http://127.0.0.1:{server.server_port}"
    server.calls = TCLIService.Processor(_Calls(warehouse, server.url))
    server.handle_error = lambda *_: None  # A client that a test has killed hears no answer.
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.url
    finally:
        server.shutdown()
        server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, body=b""):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def do_GET(self):
        if self.path.endswith("/oauth-authorization-server"):
            url = f"{self.server.url}/oidc/v1"
            return self._send(200, {"authorization_endpoint": f"{url}/authorize", "token_endpoint": f"{url}/token"})
        if self.path == "/.well-known/databricks-config":
            return self._send(200, {"oidc_endpoint": f"{self.server.url}/oidc"})
        return self._send(404, {})

    def do_PUT(self):
        self.server.warehouse.file(unquote(self.path)).write_bytes(self._body())
        self._send(200)

    def do_DELETE(self):
        self.server.warehouse.file(unquote(self.path)).unlink()
        self._send(200)

    def do_POST(self):
        body, given = self._body(), self.headers.get("Authorization")
        if self.path == "/oidc/v1/token":
            if given != f"Basic {base64.b64encode(f'{CLIENT_ID}:{CLIENT_SECRET}'.encode()).decode()}":
                return self._send(401, {"error": "invalid_client"})
            return self._send(200, {"access_token": _ISSUED, "token_type": "Bearer", "expires_in": 3600})
        if self.path != HTTP_PATH:
            return self._send(404)
        if given not in (f"Bearer {TOKEN}", f"Bearer {_ISSUED}"):
            return self._send(401)
        answer = TMemoryBuffer()
        self.server.calls.process(TBinaryProtocolAccelerated(TMemoryBuffer(body)), TBinaryProtocolAccelerated(answer))
        return self._send(200, answer.getvalue())


class _Calls:
    """Each statement has finished, and brings all its rows, when its call returns."""

    def __init__(self, warehouse, url):
        self.warehouse, self.url, self.catalogs = warehouse, url, {}

    def OpenSession(self, request):
        id = _new_id()
        self.catalogs[id.guid] = request.initialNamespace.catalogName.strip("`").lower()
        protocol = ttypes.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V8
        return ttypes.TOpenSessionResp(_FINE, protocol, ttypes.TSessionHandle(id), canUseMultipleCatalogs=True)

    def CloseSession(self, request):
        return ttypes.TCloseSessionResp(_FINE)

    def CloseOperation(self, request):
        return ttypes.TCloseOperationResp(_FINE)

    def ExecuteStatement(self, request):
        handle = ttypes.TOperationHandle(_new_id(), ttypes.TOperationType.EXECUTE_STATEMENT, True)
        catalog = self.catalogs[request.sessionHandle.sessionId.guid]
        values = [parameter.value.stringValue for parameter in request.parameters or ()]
        try:
            rows = self.warehouse.run(request.statement, catalog, values)
        except Exception as error:
            said = str(error)[:2000]
            status = ttypes.TGetOperationStatusResp(_FINE, ttypes.TOperationState.ERROR_STATE, displayMessage=said)
            return ttypes.TExecuteStatementResp(_FINE, handle, ttypes.TSparkDirectResults(status))
        if is_transfer := "presignedUrl" in rows.column_names:
            rows = rows.set_column(1, "presignedUrl", [[self.url + rows["presignedUrl"][0].as_py()]])
        shape = ttypes.TGetResultSetMetadataResp(
            _FINE,
            ttypes.TTableSchema([_described(place, field) for place, field in enumerate(rows.schema, 1)]),
            resultFormat=ttypes.TSparkRowSetType.ARROW_BASED_SET,
            arrowSchema=rows.schema.serialize().to_pybytes(),
            isStagingOperation=is_transfer,
        )
        batches = [ttypes.TSparkArrowBatch(each.serialize().to_pybytes(), len(each)) for each in rows.to_batches()]
        results = ttypes.TSparkDirectResults(
            ttypes.TGetOperationStatusResp(_FINE, ttypes.TOperationState.FINISHED_STATE),
            shape,
            ttypes.TFetchResultsResp(_FINE, False, ttypes.TRowSet(0, [], arrowBatches=batches)),
            ttypes.TCloseOperationResp(_FINE),
        )
        return ttypes.TExecuteStatementResp(_FINE, handle, results)


def _new_id():
    return ttypes.THandleIdentifier(uuid.uuid4().bytes, b"")


def _described(place, field):
    name = next((name for is_one, name in _TYPE_IDS if is_one(field.type)), "STRING")
    entry = ttypes.TPrimitiveTypeEntry(getattr(ttypes.TTypeId, f"{name}_TYPE"))
    if name == "DECIMAL":
        size = {"precision": field.type.precision, "scale": field.type.scale}
        entry.typeQualifiers = ttypes.TTypeQualifiers({n: ttypes.TTypeQualifierValue(v) for n, v in size.items()})
    return ttypes.TColumnDesc(field.name, ttypes.TTypeDesc([ttypes.TTypeEntry(entry)]), place)

"""fakesnow's server, with its gaps bridged, with keys and grants that are checked, and with faults on demand.

Run as `python -m tests.support.snowflake_server PORT`. `tests.support.snowflake` starts and steers it.
"""

import asyncio
import gc
import gzip
import json
import re
import sys
from collections import defaultdict
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from importlib import import_module

import duckdb
import jwt
import pyarrow as pa
import uvicorn
from fakesnow import arrow, cursor, expr, rowtype, transforms, variables
from snowflake.connector.errors import Error
from sqlglot import exp
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from tests.support import (  # noqa: F401
    snowflake_access,
    snowflake_caches,
    snowflake_declared,
    snowflake_limits,
    snowflake_names,
    snowflake_streams,
    snowflake_subqueries,
    snowflake_times,
)
from tests.support.snowflake_account import SIGNED_IN_TO, home_of
from tests.support.snowflake_gaps import DONE, Changed, Database, Visit, bridged

# Importing a module adds its rules.
server = import_module("fakesnow.server")  # The package has a function of the same name.
_UPDATE = 0x3200
databases = defaultdict(Database)
visits = {}
_one_at_a_time = asyncio.Lock()  # In DuckDB, two sessions that create one object conflict, IF NOT EXISTS or not.


def _mend_fakesnow():
    from_binding = server.from_binding
    to_struct, to_timestamp, key_command = arrow.timestamp_to_sf_struct, transforms.to_timestamp, expr.key_command

    def struct_with_nulls(times):
        times = times.cast(pa.timestamp(times.type.unit, times.type.tz and "UTC"))
        struct, is_null = to_struct(times.fill_null(0)), pa.array(times.is_null().to_pylist(), pa.bool_())
        return pa.StructArray.from_arrays(struct.flatten(), fields=list(struct.type), mask=is_null)

    def exact_binding(binding):
        kind, value = binding["type"], binding["value"]
        if value is not None and kind == "TIMESTAMP_NTZ":
            return datetime(1970, 1, 1) + timedelta(microseconds=int(value) // 1000)
        if value is not None and (kind == "REAL" or (kind == "FIXED" and "." in value)):
            return float(value) if kind == "REAL" else Decimal(value)
        return None if value is None else from_binding(binding)

    def describe_null_as_text(self):
        columns = self._duck_conn.execute(f"describe {self._last_sql}", self._last_params).fetchall()
        return [(name, "VARCHAR" if kind == "NULL" else kind, *rest) for name, kind, *rest in columns]

    server.shared_fs.duck_conn.execute("set global threads = 1")
    describing = import_module("fakesnow.transforms.transforms").SQL_DESCRIBE_TABLE  # It saw only the current database.
    describing.template = describing.template.replace("FROM _fs_", "FROM _fs_global._fs_")
    server.from_binding = exact_binding
    arrow.timestamp_to_sf_struct = struct_with_nulls
    transforms.to_timestamp = lambda node: node if isinstance(node, exp.TryCast) else to_timestamp(node)
    cursor.FakeSnowflakeCursor._describe_last_sql = describe_null_as_text
    rowtype.duckdb_to_sf_type.update(dict.fromkeys(("TINYINT", "SMALLINT"), "fixed"))
    # Its search for session variables also finds a $ inside a literal.
    variables.Variables.inline_variables = lambda self, sql: sql
    transforms.trim_cast_varchar = lambda node: node  # It forgets which characters to trim, and at which end.
    # These write to a second DuckDB database, which a transaction may not. DuckDB has a MERGE of its own.
    transforms.merge = lambda statement: [_plain_merge(statement)]
    expr.key_command = lambda statement: "UPDATE" if isinstance(statement, exp.Merge) else key_command(statement)
    transforms.extract_text_length = lambda statement: statement


def _plain_merge(statement):
    if isinstance(statement, exp.Merge):
        for update in statement.args["whens"].find_all(exp.Update):
            for assignment in update.expressions:
                assignment.this.set("table", None)
    return statement


def _failure(code, message, state="42000"):
    return JSONResponse({"data": {"sqlState": state}, "code": f"{code:06}", "message": message, "success": False})


async def _read(request):
    body = await request.body()
    return json.loads(gzip.decompress(body) if request.headers.get("Content-Encoding") == "gzip" else body)


def _with_body(request, body):
    headers = [header for header in request.scope["headers"] if header[0] != b"content-encoding"]
    changed = Request(request.scope | {"headers": headers})
    changed._body = json.dumps(body).encode()
    return changed


async def login(request):
    data = (await _read(request))["data"]
    database = databases[home_of(request.query_params["databaseName"].upper())]
    try:
        jwt.decode(data.get("TOKEN", ""), database.public_key, ["RS256", "ES256"], {"verify_iat": False})
    except (jwt.PyJWTError, TypeError):
        return _failure(390144, "JWT token is invalid.")
    wanted, warehouse = (request.query_params.get(name, "").upper() for name in ("roleName", "warehouse"))
    if not (role := snowflake_access.role_at_sign_in(database.account, data["LOGIN_NAME"].upper(), wanted)):
        return _failure(390186, "The user does not exist, or does not have the role.")
    schema = request.query_params.get("schemaName", "PUBLIC")
    # Unlike Snowflake, fakesnow would create the schema that a client names.
    request = Request(request.scope | {"query_string": f"databaseName={request.query_params['databaseName']}".encode()})
    response = await server.login_request(_with_body(request, {"data": data}))
    reply = json.loads(response.body)
    token = reply["data"]["masterToken"] = reply["data"]["token"]  # Without one, the connector never signs out.
    server.sessions[token].schema_set = True  # snowflake_names keeps the current schema.
    visits[token] = Visit(
        server.sessions[token],
        database,
        data["SESSION_PARAMETERS"].get("QUERY_TAG"),
        role,
        warehouse,
        data["LOGIN_NAME"],
    )
    snowflake_names.sign_in(visits[token], schema)
    snowflake_times.sign_in(visits[token], database.parameters | data["SESSION_PARAMETERS"])
    return JSONResponse(reply)


async def logout(request):
    if request.query_params.get("delete") and (visit := visits.pop(server.to_token(request), None)):
        await run_in_threadpool(visit.close)
    return await server.session(request)


async def _cut_off():
    yield b"{"
    raise ConnectionAbortedError


async def query(request):
    if (visit := visits.get(server.to_token(request))) is None:
        return _failure(390111, "Session no longer exists.")
    async with visit.turn:
        return await _query(request, visit)


async def _query(request, visit):
    SIGNED_IN_TO.set(visit.database_key[1])
    body = await _read(request)
    sql = re.sub(r"\A(\s+|--[^\n]*|/\*.*?\*/)*", "", body["sqlText"], flags=re.DOTALL)
    sql = re.sub(r"\Acreate\s+or\s+replace\s+", "create or replace ", sql, flags=re.IGNORECASE)
    visit.database.statements.append({"sql": sql, "tag": visit.tag, "warehouse": visit.warehouse})
    for fault in visit.database.faults:
        if re.search(fault["pattern"], sql, re.IGNORECASE):
            fault["skip"] -= 1
            if fault["skip"] < 0 and fault["code"]:
                return _failure(fault["code"], fault["message"])
            if fault["skip"] < 0:
                return StreamingResponse(_cut_off())
    bindings = body.get("bindings") or {}
    parameters = [server.from_binding(bindings[str(place + 1)]) for place in range(len(bindings))]
    try:
        body["sqlText"] = await run_in_threadpool(bridged, visit, sql, parameters)
    except Changed as changed:
        columns = rowtype.describe_as_rowtype([("number of rows updated", "BIGINT", *[None] * 4)])
        result = {"queryResultFormat": "json", "rowset": [[str(changed)]], "rowtype": columns, "total": 1}
        return JSONResponse({"data": result | {"statementTypeId": _UPDATE}, "success": True})
    except Error as error:
        return _failure(error.errno, error.raw_msg)
    except duckdb.Error as error:
        return _failure(2003 if isinstance(error, duckdb.CatalogException) else 603, str(error))
    async with _one_at_a_time if re.match(r"create schema\b|create table if", sql) else nullcontext():
        response = await server.query_request(_with_body(request, body))
        if response.status_code == 200 and (visit.on_success or sql.startswith(("copy", "put"))):
            response = await run_in_threadpool(_finish, visit, sql, json.loads(response.body))
    if re.match(r"begin\b", sql, re.IGNORECASE):
        visit.in_transaction = True
    elif re.match(r"(commit|rollback)\b", sql, re.IGNORECASE):
        visit.end_transaction(commits=sql.lower().startswith("commit"))
    if response.status_code == 500:  # The connector would try it again for ever.
        return _failure(603, f"The emulator cannot run this; see its log. {json.loads(response.body)['message']}")
    return response


def _finish(visit, sql, reply):
    if not reply["success"]:
        return JSONResponse(reply)
    try:
        for action in visit.on_success:
            action()
    except Error as error:
        return _failure(error.errno, error.raw_msg, error.sqlstate)
    if sql.startswith("copy") and visit.database.omits_precisions:
        for column in reply["data"]["rowtype"]:
            column.update({"precision": 0} if column["type"] == "fixed" else {})
    if sql.startswith("put") and visit.database.refuses_uploads:
        stage = reply["data"]["stageInfo"]
        stage["presignedUrl"] = stage["presignedUrl"].replace("/fs_bucket/", "/firewall/") + "?signature=s3cret"
    return JSONResponse(reply)


def _administer(name, database, statements):
    """Runs statements for a user who has ACCOUNTADMIN, without the time that a connection takes."""
    with server.shared_fs.connect(name) as connection:
        visit = Visit(connection, database, None, "ACCOUNTADMIN", "")
        for statement in statements:
            if (sql := bridged(visit, statement, [])) != DONE:
                connection.cursor().execute(sql)
            for action in visit.on_success:
                action()


def _stage(url, variables):
    """A function that gives an object's key, time and content."""
    scheme, _, container, prefix = url.split("/", 3)

    def from_s3(path):
        import boto3

        keys = {"aws_access_key_id": "emulator", "aws_secret_access_key": "emulator", "region_name": "us-east-1"}
        client = boto3.client("s3", endpoint_url=variables["AWS_ENDPOINT_URL"], **keys)
        reply = client.get_object(Bucket=container, Key=prefix + path)
        return prefix + path, reply["LastModified"].replace(tzinfo=None), reply["Body"].read()

    def from_azure(path):
        from azure.storage.blob import BlobClient

        connection = variables["AZURE_STORAGE_CONNECTION_STRING"]
        blob = BlobClient.from_connection_string(connection, container, prefix + path).download_blob()
        return prefix + path, blob.properties.last_modified.astimezone(UTC).replace(tzinfo=None), blob.readall()

    return from_s3 if scheme == "s3:" else from_azure


async def control(request):
    name, order = request.path_params["database"], await _read(request)
    database = databases[name]
    if stage := order.pop("stage", None):
        database.stages[stage["name"].upper()] = _stage(stage["url"], stage["variables"])
    try:
        if statements := order.pop("administer", None):
            await run_in_threadpool(_administer, name, database, statements)
    except Error as error:
        return JSONResponse(error.raw_msg, 409)
    if order.pop("end_sessions", None):
        for token in [token for token, visit in visits.items() if visit.database is database]:
            visits.pop(token).close()
    if order.pop("drop", None):  # Each database slows the information schema of all others.
        for each in {name, *(key[1] for key in database.account if key[0] == "DATABASE")}:
            server.shared_fs.duck_conn.execute(f"detach database if exists {each}")
        server.shared_fs.results_cache.clear()
        del databases[name]
    vars(database).update(order)
    return JSONResponse(database.statements)


app = Starlette(
    routes=[
        Route("/control/{database}", control, methods=["POST"]),
        Route("/session/v1/login-request", login, methods=["POST"]),
        Route("/session", logout, methods=["POST"]),
        Route("/queries/v1/query-request", query, methods=["POST"]),
        Route("/telemetry/send", lambda _: JSONResponse({"success": True}), methods=["POST"]),
        Route("/firewall/{path:path}", lambda _: Response(status_code=403), methods=["PUT"]),
        *server.routes,
    ]
)

if __name__ == "__main__":
    gc.freeze()
    gc.set_threshold(50_000)
    _mend_fakesnow()
    snowflake_times.install(server)
    snowflake_subqueries.install(server)
    snowflake_caches.install(server)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning", timeout_graceful_shutdown=1)

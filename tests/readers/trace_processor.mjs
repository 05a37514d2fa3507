// Loads a trace into Perfetto's trace processor, then answers SQL queries about it.
//
//   node trace_processor.mjs ENGINE_FOLDER TRACE
//
// ENGINE_FOLDER is the part of Perfetto's web UI that holds engine_bundle.js. Each line of standard
// input is a query, as a JSON string. Each gets one line of JSON: {columns, cells} or {error}.

import fs from "node:fs";
import path from "node:path";
import process from "node:process";
import readline from "node:readline";
import vm from "node:vm";

// Field numbers and values from Perfetto's trace_processor.proto.
const Stream = {
  message: 1
};
const Rpc = {
  sequence: 1,
  request: 2,
  appendData: 101,
  query: 103,
  appendResult: 201,
  queryResult: 203
};
const Method = {
  append: 1,
  finalize: 2,
  query: 3
};
const AppendResult = {
  error: 2
};
const Query = {
  sql: 1
};
const QueryResult = {
  columns: 1,
  error: 2,
  batches: 3
};
const Batch = {
  types: 1,
  integers: 2,
  doubles: 3,
  strings: 5
};
const Cell = {
  null: 1,
  integer: 2,
  double: 3,
  string: 4
};

const NO_BYTES = Buffer.alloc(0);
const LENGTH_DELIMITED = 2;

function varint(value) {
  const bytes = [];
  for (; value >= 0x80; value >>>= 7) bytes.push((value & 0x7f) | 0x80);
  return Buffer.from([...bytes, value]);
}

function numberField(field, value) {
  return Buffer.concat([varint(field << 3), varint(value)]);
}

function bytesField(field, bytes) {
  return Buffer.concat([varint((field << 3) | LENGTH_DELIMITED), varint(bytes.length), bytes]);
}

class Reader {
  constructor(bytes = NO_BYTES) {
    this.rest = bytes;
  }

  take(size) {
    const taken = this.rest.subarray(0, size);
    this.rest = this.rest.subarray(size);
    return taken;
  }

  varint() {
    const bytes = this.take(this.rest.findIndex((byte) => byte < 0x80) + 1);
    const value = bytes.reduceRight((high, byte) => (high << 7n) | BigInt(byte & 0x7f), 0n);
    return BigInt.asIntN(64, value);
  }
}

// Returns a function from a field's number to its values. Replies have no fixed-width fields.
function decode(bytes) {
  const fields = [];
  for (const reader = new Reader(bytes); reader.rest.length > 0;) {
    const tag = Number(reader.varint());
    const value = reader.varint();
    (fields[tag >> 3] ??= [])
        .push((tag & 7) === LENGTH_DELIMITED ? reader.take(Number(value)) : value);
  }
  return (field) => fields[field] ?? [];
}

// Runs the engine as the Web Worker that it expects to be. Returns a function that makes one call.
async function startEngine(folder) {
  Object.assign(globalThis, {
    self: globalThis,
    importScripts() {},
    location: {href: "file:///"},
    XMLHttpRequest: class {
      open(_method, name) {
        this.response = fs.readFileSync(path.join(folder, name));
      } send() {}
    },
  });
  // With these, the engine would take itself for a Node program, or try to download its code.
  delete globalThis.process;
  delete globalThis.fetch;
  console.log = console.error;
  vm.runInThisContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"));
  globalThis.process = process;
  await new Promise(setImmediate);

  const received = [];
  const port = {postMessage: (bytes) => received.push(bytes)};
  globalThis.onmessage({data: port});
  let sequence = 0;
  return (method, argument = NO_BYTES) => {
    const fields =
        [numberField(Rpc.sequence, sequence++), numberField(Rpc.request, method), argument];
    port.onmessage({data: bytesField(Stream.message, Buffer.concat(fields))});
    return decode(Buffer.concat(received.splice(0)))(Stream.message).map(decode);
  };
}

function load(call, trace) {
  for (const reader = new Reader(trace); reader.rest.length > 0;) {
    const [reply] = call(Method.append, bytesField(Rpc.appendData, reader.take(1 << 20)));
    const [error] = decode(reply(Rpc.appendResult)[0])(AppendResult.error);
    if (error) throw new Error(`the trace does not load: ${error}`);
  }
  call(Method.finalize);
}

// Numbers go as text, since JSON would round large integers and has no infinity.
function* readCells(batch) {
  const integers = new Reader(batch(Batch.integers)[0]);
  const doubles = new Reader(batch(Batch.doubles)[0]);
  const strings = String(batch(Batch.strings)[0]).split("\0").values();
  for (const type of batch(Batch.types)[0] ?? []) {
    if (type === Cell.null)
      yield null;
    else if (type === Cell.integer)
      yield {integer: String(integers.varint())};
    else if (type === Cell.double)
      yield {double: String(doubles.take(8).readDoubleLE())};
    else if (type === Cell.string)
      yield strings.next().value;
    else
      throw new Error(`cells of type ${type} are not supported`);
  }
}

function query(call, sql) {
  const replies =
      call(Method.query, bytesField(Rpc.query, bytesField(Query.sql, Buffer.from(sql))));
  const results = replies.map((reply) => decode(reply(Rpc.queryResult)[0]));
  const all = (field) => results.flatMap((result) => result(field));
  const [error] = all(QueryResult.error);
  if (error) return {error: String(error)};
  return {
    columns: results[0](QueryResult.columns).map(String),
    cells: all(QueryResult.batches).flatMap((batch) => [...readCells(decode(batch))]),
  };
}

const [folder, trace] = process.argv.slice(2);
const call = await startEngine(folder);
load(call, fs.readFileSync(trace));
for await (const line of readline.createInterface({input: process.stdin})) {
  process.stdout.write(JSON.stringify(query(call, JSON.parse(line))) + "\n");
}

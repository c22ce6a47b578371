// The socket to the server. A message is a line: a letter for its kind, then JSON.

import { readSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { decode } from "./json.mjs";

const NEWLINE = 10;
const [descriptor, tickets] = process.argv.slice(2).map(Number);
const ticket = Buffer.alloc(6);

/** @type {Socket} */
let socket;

/** @param {(kind: string, value: any) => void} receive */
export function listen(receive) {
  const buffer = Buffer.alloc(65536);
  /** @type {Buffer[]} */
  let partial = [];

  /** @param {number} size */
  function callback(size) {
    for (let start = 0; start < size; ) {
      const end = buffer.indexOf(NEWLINE, start);
      if (end < 0 || end >= size) {
        partial.push(Buffer.from(buffer.subarray(start, size)));
        break;
      }
      const line = partial.length
        ? Buffer.concat([...partial, buffer.subarray(start, end)]).toString()
        : buffer.toString("utf8", start, end);
      partial = [];
      start = end + 1;
      receive(line[0], decode(line.slice(1)));
    }
    return true;
  }

  const options = { fd: descriptor, readable: true, writable: true, onread: { buffer, callback } };
  socket = new Socket(options).on("error", () => process.exit()).on("end", () => process.exit());
}

/** The number of the next call that may begin, or 0 if the server has taken the rest back. */
export function takeTicket() {
  try {
    return readSync(tickets, ticket, 0, ticket.length, null) && ticket.readUIntBE(0, ticket.length);
  } catch {
    return 0;
  }
}

/** @param {string} kind @param {string} json @param {() => void} [onSent] */
export function send(kind, json = "", onSent = undefined) {
  const line = `${kind}${json}\n`;
  let sent = 0;
  try {
    // The stream's own write costs several times as much, so it gets only what does not fit at once.
    if (!socket.writableLength) sent = writeSync(descriptor, line);
  } catch {}
  if (sent < Buffer.byteLength(line)) socket.write(Buffer.from(line).subarray(sent), onSent);
  else onSent?.();
}

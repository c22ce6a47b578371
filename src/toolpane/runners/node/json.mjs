// Reads and writes the server's JSON without losing a value: an integer that a number would round is a BigInt.

// Handlers may replace what is global.
const { parse, stringify } = JSON;

// A BigInt passes through JSON's own functions as text that starts with this, which no caller can guess.
const MARK = `bigint${Math.random().toString(36).slice(2)}${Math.random().toString(36).slice(2)}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const MAY_HOLD_LONG_INTEGER = /[:,[]-?\d{16}/;
// An escape, a quote or a number. Matching a whole string at once would overflow the stack on a long one.
const TOKENS = /\\.|"|-?\d[\d.eE+-]*/g;

/** @param {string} json */
export function decode(json) {
  if (!MAY_HOLD_LONG_INTEGER.test(json)) return parse(json);
  let isInText = false;
  const marked = json.replace(TOKENS, (token) => {
    if (token === '"') isInText = !isInText;
    const isRounded = !isInText && /^-?\d{16,}$/.test(token) && String(Number(token)) !== token;
    return isRounded ? `"${MARK}${token}"` : token;
  });
  return parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** Writes what `JSON.stringify` does, and a BigInt as its digits. @param {unknown} value */
export function encode(value) {
  let json;
  try {
    json = stringify(value) ?? "null";
  } catch {
    json = stringify(value, (_, item) => (typeof item === "bigint" ? `${MARK}${item}` : item)).replace(MARKED, "$1");
  }
  // Text that was cut inside an emoji holds half a character, which is not valid outside JavaScript.
  return json.includes("\\ud") ? json.replace(/\\\\|\\ud[89a-f]../g, (hit) => (hit[1] === "u" ? "\ufffd" : hit)) : json;
}

/** Writes a handler's result, and throws for a value that JSON would turn into `null` or `{}`. @param {any} value */
export function encodeResult(value) {
  const json = encode(value);
  // In a surface, a missing number is an empty cell or a gap in a chart.
  const lost = (json.includes("null") || json.includes("{}")) && !value?.__surface && firstLost(value);
  if (!lost) return json;
  const [what, ...path] = lost;
  const where = path.length ? ` at \`${path.reverse().join(".")}\`` : "";
  throw new TypeError(`The handler returned ${what}${where}, which JSON cannot hold.`);
}

/** The first such value in words, then its path from the inside out. @param {any} value @returns {string[] | undefined} */
function firstLost(value) {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : [String(value)];
  if (typeof value !== "object" || value === null) return;
  if (value instanceof Date && Number.isNaN(value.getTime())) return ["an invalid Date"];
  if (typeof value.toJSON === "function") return;
  const keys = Object.keys(value);
  if (!keys.length) {
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    return kind === "Object" || kind === "Array" ? undefined : [`a value of type \`${kind}\``];
  }
  for (const key of keys) {
    const lost = firstLost(value[key]);
    if (lost) return [...lost, key];
  }
}

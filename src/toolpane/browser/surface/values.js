// JSON as the server reads it. Props are untrusted, and numbers keep every digit: where a double would lose one,
// a whole number is a BigInt and any other is its text.

const NUMERAL = /^([-+]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([-+]?\d{1,3}))?$/i;
// A double holds any number of up to 15 digits.
const LONG_NUMERAL = /\d[\d.]{15}/;

/** The mark that the person's locale puts before decimals. */
export const DECIMAL_MARK = /,/.test((0.5).toLocaleString()) ? "," : ".";

/** @param {any} value */
export const isNumeral = (value) =>
  typeof value !== "object" && NUMERAL.test(`${value}`) && Number.isFinite(+`${value}`);

/** Numerals as whole numbers of one unit, for exact arithmetic. @param {any[]} numerals */
export function inCommonUnit(...numerals) {
  const parts = numerals.map((numeral) => {
    const [, sign, whole, decimals, power = 0] = NUMERAL.exec(`${numeral}`) ?? [];
    return { digits: BigInt(sign + whole + decimals), power: +power - decimals.length };
  });
  const least = Math.min(...parts.map(({ power }) => power));
  return parts.map(({ digits, power }) => digits * 10n ** BigInt(power - least));
}

/** @param {any} a @param {any} b */
export function compareNumerals(a, b) {
  if (a === b || Number(a) !== Number(b)) return Number(a) - Number(b);
  const [first, second] = inCommonUnit(a, b);
  return Math.sign(Number(first - second));
}

/** @param {string} numeral */
export function exactNumber(numeral) {
  if (/^[-+]?\d+$/.test(numeral)) return Number.isSafeInteger(+numeral) ? +numeral : BigInt(numeral);
  return isNumeral(numeral) && !compareNumerals(+numeral, numeral) ? +numeral : numeral;
}

/** `1,200.5` or `1.200,5` as `1200.5`, if `mark` can be its decimal mark. @param {string} text @param {string} mark */
export function plainNumeral(text, mark) {
  const [whole, ...decimals] = text.normalize("NFKC").trim().replace("−", "-").split(mark);
  const isGrouped = /^[-+]?[1-9]\d{0,2}([., '’])(\d{2,3}\1)*\d{3}$/.test(whole);
  if (!isGrouped && whole.includes(".")) return;
  const numeral = [isGrouped ? whole.replace(/[., '’]/g, "") : whole, ...decimals].join(".");
  return numeral.length <= 100 && isNumeral(numeral) ? numeral : undefined;
}

/** `JSON.parse`, with every digit. @param {string} text @returns {any} */
export function parseJson(text) {
  /** @param {string} _ @param {any} value @param {{source: string}} [context] */
  const revive = (_, value, context) => (typeof value === "number" && context ? exactNumber(context.source) : value);
  return JSON.parse(text, LONG_NUMERAL.test(text) ? revive : undefined);
}

/** `JSON.stringify`, with every digit. @param {any} value @param {number} [indent] */
export const writeJson = (value, indent) =>
  // @ts-expect-error TypeScript does not know `rawJSON` yet.
  JSON.stringify(value, (_, each) => (typeof each === "bigint" ? JSON.rawJSON(`${each}`) : each), indent);

/** The value, or its JSON text if a host that passes it on might round a number in it. @param {any} value */
export const forRelay = (value) => (LONG_NUMERAL.test(writeJson(value)) ? writeJson(value) : value);

/** @param {any} relayed */
export const fromRelay = (relayed) => (typeof relayed === "string" ? parseJson(relayed) : relayed);

/** @param {any} value @returns {value is Record<string, any>} */
export const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {any} value */
export const isBlank = (value) => value == null || (typeof value === "string" && !value.trim());

/** @param {any} value @returns {any[]} */
export const asList = (value) => (Array.isArray(value) ? value : []);

/** @param {any} value */
export const asFlag = (value) => !!value && value !== "false";

/** @param {any} value @returns {string} */
export const asText = (value) => (value && typeof value === "object" ? writeJson(value) : `${value ?? ""}`);

/** @param {any} value @returns {number | undefined} */
export function asNumber(value) {
  const number = typeof value === "bigint" || (typeof value === "string" && value.trim()) ? Number(value) : value;
  return Number.isFinite(number) ? number : undefined;
}

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/** An own member only, so that `constructor` finds nothing. @param {any} parent @param {string} key */
export const member = (parent, key) =>
  parent && typeof parent === "object" && Object.prototype.propertyIsEnumerable.call(parent, key)
    ? parent[key]
    : undefined;

/** An id or an action's name. @param {any} value */
export const asName = (value) => (/string|number|bigint/.test(typeof value) ? `${value}` : "");

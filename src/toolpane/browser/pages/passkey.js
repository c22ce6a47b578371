// Has the browser make or use a passkey. WebAuthn takes and gives bytes, which the server writes in base64url.

/** @param {string} text */
const bytes = (text) => Uint8Array.from(atob(text.replace(/-/g, "+").replace(/_/g, "/")), (each) => each.charCodeAt(0));

/** @param {ArrayBuffer} buffer */
const text = (buffer) =>
  btoa(String.fromCharCode(...new Uint8Array(buffer)))
    .replace(/\+/g, "-")
    .replace(/\//g, "_")
    .replace(/=/g, "");

/** @param {{ id: string }[]} credentials */
const withIds = (credentials) => credentials.map((each) => ({ ...each, id: bytes(each.id) }));

/** @type {Record<string, string>} */
const CAUSES = {
  NotAllowedError: "The passkey was not confirmed, so nothing was done. Try again.",
  InvalidStateError: "This device already has a passkey for your account.",
};

/** Resolves to the credential as JSON. @param {"create" | "get"} deed @param {any} publicKey @param {string[]} parts */
async function perform(deed, publicKey, parts) {
  try {
    /** @type {any} */
    const made = await navigator.credentials[deed]({
      publicKey: { ...publicKey, challenge: bytes(publicKey.challenge) },
    });
    const response = Object.fromEntries(["clientDataJSON", ...parts].map((name) => [name, text(made.response[name])]));
    return JSON.stringify({ id: made.id, rawId: made.id, type: made.type, response });
  } catch (/** @type {any} */ error) {
    const message = CAUSES[error.name] ?? `This browser could not use a passkey. ${error.message}`;
    throw Object.assign(new Error(message), { final: true });
  }
}

/** @param {any} options */
export function createPasskey(options) {
  const user = { ...options.user, id: bytes(options.user.id) };
  return perform("create", { ...options, user, excludeCredentials: withIds(options.excludeCredentials) }, [
    "attestationObject",
  ]);
}

/** @param {any} options */
export const signWithPasskey = (options) =>
  perform("get", { ...options, allowCredentials: withIds(options.allowCredentials) }, [
    "authenticatorData",
    "signature",
  ]);

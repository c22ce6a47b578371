import palette from "tailwindcss/colors";

/** Authors pick colours for a light page. A dark one takes the opposite shade, which keeps their contrast. @param {Record<string, string>} shades */
function mirrored(shades) {
  const dark = Object.values(shades).reverse();
  return Object.fromEntries(
    Object.entries(shades).map(([shade, light], at) => [shade, `light-dark(${light}, ${dark[at]})`]),
  );
}

const hues = Object.entries(palette).flatMap(([hue, shades]) =>
  typeof shades === "object" ? [[hue, mirrored(shades)]] : [],
);

const colors = {
  ...Object.fromEntries(hues),
  white: "var(--card)",
  black: "var(--text)",
  background: "var(--background)",
  foreground: "var(--text)",
  card: "var(--card)",
  primary: "var(--accent)",
  "primary-foreground": "var(--on-accent)",
  secondary: "var(--subtle)",
  muted: "var(--subtle)",
  "muted-foreground": "var(--muted)",
  destructive: "var(--danger)",
};

export default { theme: { extend: { colors } } };

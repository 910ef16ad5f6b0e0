import js from "@eslint/js";

export default [
  js.configs.recommended,
  { languageOptions: { globals: { console: "readonly", process: "readonly", Request: "readonly", URL: "readonly" } } },
  // tsc checks its names against those of a browser.
  { files: ["**/assets/console.js"], rules: { "no-undef": "off" } },
];

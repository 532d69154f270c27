import js from "@eslint/js";
import globals from "globals";

const PARSES_MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc", "write"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...PARSES_MARKUP.map((property) => ({
          property,
          message: "Build nodes with h(), so text stays text.",
        })),
      ],
    },
  },
];

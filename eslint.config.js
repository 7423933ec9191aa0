import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  { ignores: ["target/", "operators/console/src/web/vendor/"] },
  js.configs.recommended,
  {
    files: ["operators/console/src/web/*.js"],
    languageOptions: { globals: { ...globals.browser, L: "readonly", uPlot: "readonly" } },
    rules: {
      "no-restricted-properties": [
        "error",
        ...markup.map((property) => ({ property, message: "Users' text stays text." })),
      ],
    },
  },
  { files: ["tests/**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];

// `./dev lint` runs this from the top of the checkout, on all JavaScript.
import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: [".dev/", "dist/", "**/target/"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, ...globals.node } } },
  ...typescript.configs.strictTypeChecked.map((config) => ({ ...config, files: ["js/src/*.ts"] })),
  {
    files: ["js/src/*.ts"],
    languageOptions: {
      parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname },
    },
  },
];

import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

/** The folders of src/, top first. Each imports only from the rows below its own. */
const LAYERS = [
  ['cli'],
  ['tools', 'testing'],
  ['server'],
  ['coordinator', 'worker'],
  ['checkpoint', 'planner-service'],
  ['protocol'],
  ['runtime', 'transport', 'planner', 'selection'],
  ['state'],
  ['stores'],
  ['log'],
  ['api'],
  ['formats'],
  ['platform'],
];

const forbid = (files, regex, message) => ({
  files,
  rules: { 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] },
});

const importsPointDown = LAYERS.flatMap((row, depth) =>
  row.map((folder) => {
    const notBelow = LAYERS.slice(0, depth + 1)
      .flat()
      .filter((other) => other !== folder)
      .concat('operators');
    const regex = `^(\\.\\./)+(${notBelow.join('|')})/|^freshet($|/)`;
    return forbid([`src/${folder}/**`], regex, 'Imports point down: see LAYERS in eslint.config.js.');
  }),
);

export default defineConfig(
  { ignores: ['dist', '.freshet', '**/node_modules'] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['{src,operators,topologies,simulation,bench}/**/*.ts'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  importsPointDown,
  forbid(['{operators,topologies,examples}/**'], '/src/', "Use the public API: import from 'freshet'."),
);

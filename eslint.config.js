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
  ['model', 'state'],
  ['stores'],
  ['log'],
  ['api'],
  ['formats'],
  ['platform'],
];

/** What a folder may not import, besides the layers above it. */
const ALSO_FORBIDDEN = {
  cli: {
    regex: '^node:(child_process|net|http|worker_threads)$|/(worker|checkpoint|runtime|state|log)/',
    allowTypeImports: true,
    message: 'The command line only parses flags and prints. Put this in src/server or src/tools.',
  },
  model: { regex: '^node:', message: 'The model is pure, and does no I/O.' },
  planner: { regex: '^node:', message: 'The solvers are pure, and do no I/O.' },
  selection: { regex: '^node:', message: 'The solvers are pure, and do no I/O.' },
};

const forbid = (files, ...patterns) => ({
  files,
  rules: { 'no-restricted-imports': ['error', { patterns }] },
});

const importsPointDown = LAYERS.flatMap((row, depth) =>
  row.map((folder) => {
    const notBelow = LAYERS.slice(0, depth + 1)
      .flat()
      .filter((other) => other !== folder)
      .concat('operators');
    const regex = `^(\\.\\./)+(${notBelow.join('|')})/|^freshet($|/)`;
    const message = 'Imports point down: see LAYERS in eslint.config.js.';
    return forbid([`src/${folder}/**`], { regex, message }, ...[ALSO_FORBIDDEN[folder] ?? []].flat());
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
  forbid(['{operators,topologies,examples}/**'], {
    regex: '/src/',
    message: "Use the public API: import from 'freshet'.",
  }),
);

import js from '@eslint/js';
import globals from 'globals';

const MARKUP_SINKS = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'srcdoc'];

export default [
  {ignores: ['build*/']},
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'max-lines-per-function': ['error', 60],
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  {
    files: ['web/**'],
    languageOptions: {globals: {...globals.browser, Chart: 'readonly'}},
    rules: {
      'no-console': 'error',
      'no-restricted-properties': [
        'error',
        ...MARKUP_SINKS.map((property) => ({property, message: 'Build elements with h().'})),
      ],
    },
  },
  {files: ['tests/**'], languageOptions: {globals: {...globals.node, ...globals.browser}}},
];

import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

export default defineConfig(
  { ignores: ['dist', 'cdk.out', '.tools'] },
  js.configs.recommended,
  typescript.configs.recommended,
  { rules: { 'no-undef': 'off', eqeqeq: 'error', 'max-lines': ['error', 350] } },
  {
    files: ['**/*.ts'],
    ignores: ['test/**'],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
);

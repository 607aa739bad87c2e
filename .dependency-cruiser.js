const forbid = (name, from, to) => ({ name, severity: 'error', from: { path: from }, to });

export default {
  forbidden: [
    forbid('the core imports no SDK, driver or adapter', '^shared/core/', {
      pathNot: '^shared/(core|job|schema|secret-format)/|^(node:)?crypto$',
    }),
    forbid('the core is used through its index', '^(?!shared/(core|secrets-manager)/)', {
      path: '^shared/core/(?!index\\.ts$)',
    }),
    forbid("the core's ports import nothing of the core", '^shared/core/ports/', { path: '^shared/core/' }),
    forbid('the state imports nothing above it', '^shared/core/state/', { path: '^shared/core/(?!state/)' }),
    forbid('what decides is pure', '^shared/core/(agenda|intake|plan|health|lookup|priority|answer-deploy)\\.ts$', {
      path: '^shared/core/(context\\.ts|tasks/|rotation/|secret/)',
    }),
    forbid('reading and staging know no rotation', '^shared/core/secret/', { path: '^shared/core/(rotation|tasks)/' }),
    forbid('a rotation knows no task', '^shared/core/rotation/', { path: '^shared/core/(tasks/|agenda\\.ts)' }),
    forbid('what both jobs share knows neither', '^shared/job/', {
      pathNot: '^shared/(job|schema)/|^(node:)?(crypto|timers/promises)$',
    }),
    forbid('memberships import no SDK, driver or adapter, nor the core', '^shared/memberships/', {
      pathNot: '^shared/(memberships|job|schema)/|^(node:)?crypto$',
    }),
    forbid('the four steps import no SDK, driver or adapter', '^shared/secrets-manager/', {
      pathNot: '^shared/(secrets-manager|core|job|schema|secret-format)/',
    }),
    forbid('the format of secrets imports only schemas', '^shared/secret-format/', {
      pathNot: '^shared/(secret-format|schema)/|^node_modules/lossless-json/',
    }),
    forbid('schemas import nothing of ours', '^shared/schema/', {
      path: '^(?!shared/schema/|node_modules/).+\\.[jt]s$',
    }),
    forbid('shared imports nothing above it', '^shared/', { path: '^(infra|cli|client|functions|sandbox|test)/' }),
    forbid('targets do not know AWS', '^shared/targets/', { path: '^shared/aws/|^node_modules/@aws-sdk/' }),
    forbid('infra takes only schemas and names', '^infra/', { path: '^(functions|sandbox|test|shared/(?!schema/))' }),
    forbid('the client takes only schemas and names, and no CDK', '^client/', {
      path: '^(infra|functions|sandbox|test|shared/(?!schema/)|node_modules/(aws-cdk-lib|constructs)/)',
    }),
    forbid('the command imports only shared', '^cli/', {
      path: '^(infra|client|functions|sandbox|test)/',
      pathNot: '^infra/app\\.ts$',
    }),
    forbid('the command takes only types from the CDK app, and never imports the CDK', '^cli/', {
      path: '^infra/app\\.ts$|^node_modules/(aws-cdk-lib|constructs)/',
      dependencyTypesNot: ['type-only'],
    }),
    forbid('handlers import only shared', '^functions/([^/]+)/', { path: '^(infra|sandbox|test|functions/(?!$1/))' }),
    forbid('the sandbox runs the bundles, not their source', '^sandbox/', { path: '^(functions|test)/' }),
    forbid('the trial does not know the sandbox', '^trial/', { path: '^(sandbox|test)/' }),
    forbid('nothing imports the trial', '^(?!trial/)', { path: '^trial/' }),
    forbid('no cycles', '', { circular: true }),
    forbid('every import resolves', '', { couldNotResolve: true, pathNot: '^aws-lambda$' }),
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};

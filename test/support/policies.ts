import { runSimulation } from '@cloud-copilot/iam-simulate';
import { ACCOUNT } from '../../sandbox/account.js';

const decided = new Map();

/** Decides a call by the synthesized policies, with an evaluator that we did not write. */
export function evaluatePolicies(request) {
  const key = JSON.stringify(request);
  if (!decided.has(key)) decided.set(key, simulate(request));
  return decided.get(key);
}

async function simulate({ principal, action, resource, context, identityPolicies, resourcePolicy }) {
  const outcome = await runSimulation(
    {
      identityPolicies: identityPolicies.map((policy, index) => ({ name: `policy${index}`, policy })),
      serviceControlPolicies: [],
      resourceControlPolicies: [],
      resourcePolicy,
      request: {
        principal,
        action,
        resource: { resource, accountId: ACCOUNT },
        contextVariables: { 'aws:SecureTransport': 'true', 'aws:SourceAccount': ACCOUNT, ...context },
      },
    },
    {},
  );
  if (outcome.resultType === 'error') throw new Error(`The policies are not valid: ${JSON.stringify(outcome.errors)}`);
  return outcome.overallResult === 'Allowed';
}

// Runs and extends a job through types generated from openapi/openapi.json. With the service up: npm install && npm start
import createClient from "openapi-fetch";
import type { components, paths } from "./build/api.js";

const key = process.env.MIXWELL_API_KEY;
const mixwell = createClient<paths>({
  baseUrl: process.env.MIXWELL_URL ?? "http://localhost:8000",
  headers: key ? { Authorization: `Bearer ${key}` } : {},
});

type Answer = { data?: components["schemas"]["Job"]; error?: components["schemas"]["ProblemDocument"] };

async function succeeded(answer: Answer) {
  while (answer.data && !answer.data.ended_at) {
    answer = await mixwell.GET("/v1/jobs/{job_id}", {
      params: { path: { job_id: answer.data.id }, header: { Prefer: "wait=20" } },
    });
  }
  const job = answer.data;
  if (job?.status !== "succeeded") {
    throw new Error(answer.error?.detail ?? job?.error?.detail ?? `The job ended as ${job?.status}.`);
  }
  return job;
}

const job = await succeeded(
  await mixwell.POST("/v1/jobs", {
    params: { header: { "Idempotency-Key": crypto.randomUUID() } },
    body: {
      model: { formula: "y ~ x" },
      data: {
        x: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
        y: [2.9, 5.2, 6.8, 9.4, 10.7, 13.1, 15.3, 16.6, 19.2, 20.9],
      },
      sampler: { seed: 1 },
      metadata: { example: "typescript" },
    },
  }),
);
console.table(job.result?.summary, ["name", "mean", "sd", "ess_bulk", "r_hat"]);

// The same chains go on until the estimates are more precise.
const longer = await succeeded(
  await mixwell.POST("/v1/jobs/{job_id}/extend", {
    params: { path: { job_id: job.id }, header: { "Idempotency-Key": crypto.randomUUID() } },
    body: { target_ess: 10000, keep: [] },
  }),
);
console.table(longer.result?.summary, ["name", "mean", "sd", "ess_bulk", "r_hat"]);

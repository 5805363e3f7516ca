// Runs a job through types generated from openapi/openapi.json. With the service up: npm install && npm start
import createClient from "openapi-fetch";
import type { paths } from "./build/api.js";

const key = process.env.MIXWELL_API_KEY;
const mixwell = createClient<paths>({
  baseUrl: process.env.MIXWELL_URL ?? "http://localhost:8000",
  headers: key ? { Authorization: `Bearer ${key}` } : {},
});

let answer = await mixwell.POST("/v1/jobs", {
  params: { header: { "Idempotency-Key": crypto.randomUUID() } },
  body: {
    model: { formula: "y ~ x" },
    data: {
      x: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
      y: [2.9, 5.2, 6.8, 9.4, 10.7, 13.1, 15.3, 16.6, 19.2, 20.9],
    },
    sampler: { seed: 1 },
  },
});
while (answer.data && !answer.data.ended_at) {
  answer = await mixwell.GET("/v1/jobs/{job_id}", {
    params: { path: { job_id: answer.data.id }, header: { Prefer: "wait=20" } },
  });
}

const job = answer.data;
if (job?.status !== "succeeded") {
  throw new Error(answer.error?.detail ?? job?.error?.detail ?? `The job ended as ${job?.status}.`);
}
console.table(job.result?.summary, ["name", "mean", "sd", "r_hat"]);

# Uploads what "keyturn synth --out keyturn.out" wrote, and deploys it as a CloudFormation stack.
# Run that command before each plan. See docs/cloudformation.md.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

variable "synth_dir" {
  description = "The folder that \"keyturn synth --out\" wrote."
  type        = string
  default     = "keyturn.out"
}

locals {
  template = "${var.synth_dir}/template.json"
  # The template names its stack and its zip files.
  keyturn = jsondecode(file(local.template)).Metadata.Keyturn
}

# Lambda reads code only from a bucket in its own Region.
resource "aws_s3_bucket" "code" {
  bucket_prefix = "keyturn-code-"
}

# A zip is named after its content, so new code is a new object.
resource "aws_s3_object" "code" {
  for_each = toset(local.keyturn.Code)

  bucket = aws_s3_bucket.code.bucket
  key    = "code/${each.key}"
  source = "${var.synth_dir}/${each.key}"

  # Delete an old zip only after the stack has been updated. If the update fails, its rollback needs the old zip.
  lifecycle {
    create_before_destroy = true
  }
}

# CloudFormation takes at most 51,200 bytes inline, so the template goes through S3 too. The hash in the key makes
# Terraform update the stack whenever the template changes.
resource "aws_s3_object" "template" {
  bucket = aws_s3_bucket.code.bucket
  key    = "templates/${filesha256(local.template)}.json"
  source = local.template

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_cloudformation_stack" "keyturn" {
  name         = local.keyturn.StackName
  template_url = "https://${aws_s3_bucket.code.bucket_regional_domain_name}/${aws_s3_object.template.key}"
  capabilities = ["CAPABILITY_IAM"]

  parameters = {
    CodeBucket = aws_s3_bucket.code.bucket
    CodePrefix = "code/"
  }

  # The stack waits up to an hour for a credential to work, and as long again for its access. Terraform would
  # otherwise give up after 30 minutes, while the deploy goes on.
  timeouts {
    create = "3h"
    update = "3h"
    delete = "3h"
  }

  depends_on = [aws_s3_object.code]
}

output "stack_outputs" {
  description = "The stack's outputs, which include the ARN of each secret. None holds a password."
  value       = aws_cloudformation_stack.keyturn.outputs
}

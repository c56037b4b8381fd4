# The same resources as template.yaml. A test compares the two.

terraform {
  required_version = ">= 1.5"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

locals {
  region = data.aws_region.this.region

  # ARNs are spelled out, so that a plan shows each policy in full.
  arn = {
    for service in ["events", "lambda", "logs", "secretsmanager", "sns", "sqs", "ssm"] :
    service => "arn:${data.aws_partition.this.partition}:${service}:${local.region}:${data.aws_caller_identity.this.account_id}"
  }
  function_arn = "${local.arn.lambda}:function:${aws_lambda_function.this.function_name}"
  queue_arn    = "${local.arn.sqs}:${var.name}"

  queued  = var.event_delivery == "queue"
  in_vpc  = length(var.subnet_ids) > 0
  keyless = var.kubeconfig_secret == "" && var.kubeconfig_parameter == ""

  # An older CLI refuses a function that has a REAPER variable which it does not know.
  stranded_after = var.stranded_after == "5m" ? {} : { REAPER_STRANDED_AFTER = var.stranded_after }
  find_servers   = var.find_servers == "" ? {} : { REAPER_FIND_SERVERS = var.find_servers }
}

resource "aws_lambda_function" "this" {
  function_name                  = var.name
  description                    = "Releases and deletes the Kubernetes Nodes of terminated EC2 instances"
  filename                       = var.package
  source_code_hash               = var.package == null ? null : filebase64sha256(var.package)
  s3_bucket                      = var.package_s3 == null ? null : var.package_s3.bucket
  s3_key                         = var.package_s3 == null ? null : var.package_s3.key
  s3_object_version              = var.package_s3 == null ? null : var.package_s3.version
  handler                        = "bootstrap"
  runtime                        = "provided.al2023"
  architectures                  = [var.architecture]
  memory_size                    = var.memory_size
  timeout                        = var.timeout
  role                           = local.role_arn
  reserved_concurrent_executions = var.reserved_concurrency
  tags                           = var.tags

  dynamic "vpc_config" {
    for_each = local.in_vpc ? [true] : []

    content {
      subnet_ids                  = var.subnet_ids
      security_group_ids          = concat(var.security_group_ids, aws_security_group.this[*].id)
      ipv6_allowed_for_dual_stack = var.dual_stack
    }
  }

  logging_config {
    log_group             = aws_cloudwatch_log_group.this.name
    log_format            = "JSON"
    application_log_level = var.log_level
  }

  environment {
    variables = merge(local.stranded_after, local.find_servers, {
      REAPER_KUBECONFIG_SECRET    = var.kubeconfig_secret
      REAPER_KUBECONFIG_PARAMETER = var.kubeconfig_parameter
      REAPER_API_SERVER           = join(",", var.api_server)
      REAPER_API_CA               = var.api_ca
      REAPER_API_TLS_NAME         = var.api_tls_name
      REAPER_API_AUDIENCE         = local.keyless ? var.api_audience : ""
      REAPER_GRACE                = var.grace
      REAPER_MAX_WAIT             = var.max_wait
      REAPER_DRY_RUN              = var.dry_run
      REAPER_SELECTOR             = var.selector
      REAPER_FORGOTTEN_LIMIT      = var.forgotten_limit
      REAPER_RELEASE              = var.release
      REAPER_STOPPED              = var.stopped
      REAPER_NOTIFY_TOPIC         = var.notify_topic
      REAPER_EVICT                = var.evict
      REAPER_LOCAL_VOLUMES        = var.local_volumes
      REAPER_ADOPT                = var.adopt
      REAPER_VPC                  = join(",", var.vpc)
      REAPER_CLUSTER_TAG          = var.cluster_tag
      ALARM_TOPIC_ARN             = join("", local.page_topics)
      AWS_USE_DUALSTACK_ENDPOINT  = var.dual_stack
    })
  }

  # Lambda checks the role's VPC and queue rights when it creates things.
  depends_on = [aws_iam_role_policy.this]

  lifecycle {
    precondition {
      condition     = (var.package == null) != (var.package_s3 == null)
      error_message = "Set exactly one of package and package_s3."
    }

    precondition {
      condition     = var.existing_role == null || var.permissions_boundary == null
      error_message = "permissions_boundary is for the module's own role. Set it on your existing_role yourself."
    }

    precondition {
      condition     = local.keyless ? var.api_audience != "" : var.kubeconfig_secret == "" || var.kubeconfig_parameter == ""
      error_message = "Set exactly one of kubeconfig_secret and kubeconfig_parameter, or else api_audience."
    }

    precondition {
      condition     = var.find_servers == "" || length(var.vpc) > 0
      error_message = "find_servers needs vpc."
    }

    precondition {
      condition     = var.api_audience == "" || (length(var.api_server) > 0 && var.api_ca != "")
      error_message = "api_audience needs api_server and api_ca."
    }

    precondition {
      condition     = min(length(var.security_group_ids), 1) + length(aws_security_group.this) == (local.in_vpc ? 1 : 0)
      error_message = "Set subnet_ids with one of security_group_ids and security_group_vpc, or none of the three."
    }
  }
}

# The sweep is the retry.
resource "aws_lambda_function_event_invoke_config" "this" {
  function_name                = aws_lambda_function.this.function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 300
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/lambda/${var.name}"
  retention_in_days = var.log_retention_days
  tags              = var.tags
}

output "function_name" {
  description = "Invoke it with events/doctor.json to check the set-up."
  value       = aws_lambda_function.this.function_name
}

output "role_arn" {
  description = "The function's role, for the API server's trust, an EKS access entry or a key policy."
  value       = local.role_arn
}

output "role_policy" {
  description = "The IAM policy that the function needs, as JSON. Attach it to an existing_role."
  value       = local.policy
}

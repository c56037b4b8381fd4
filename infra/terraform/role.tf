locals {
  uses_secret   = var.kubeconfig_secret != ""
  secret_arn    = startswith(var.kubeconfig_secret, "arn:") ? var.kubeconfig_secret : "${local.arn.secretsmanager}:secret:${var.kubeconfig_secret}-??????"
  parameter_arn = startswith(var.kubeconfig_parameter, "arn:") ? var.kubeconfig_parameter : "${local.arn.ssm}:parameter/${trimprefix(var.kubeconfig_parameter, "/")}"

  statements = concat(
    # Describe actions cannot be limited to resources.
    [{ Action = ["ec2:DescribeInstances", "ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets"], Resource = "*" }],
    [for name in compact([var.kubeconfig_secret]) : { Action = ["secretsmanager:GetSecretValue"], Resource = local.secret_arn }],
    [for name in compact([var.kubeconfig_parameter]) : { Action = ["ssm:GetParameter"], Resource = local.parameter_arn }],
    [for audience in compact([var.api_audience]) : {
      Action   = ["sts:GetWebIdentityToken"]
      Resource = "*"
      Condition = {
        "ForAllValues:StringEquals" = { "sts:IdentityTokenAudience" = [audience] }
        "Null"                      = { "sts:IdentityTokenAudience" = "false" }
        "NumericLessThanEquals"     = { "sts:DurationSeconds" = "900" }
      }
    }],
    [{
      Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
      Resource = "${local.arn.logs}:log-group:${aws_cloudwatch_log_group.this.name}:*"
    }],
    [for key in compact([var.kms_key_arn]) : {
      Action    = ["kms:Decrypt"]
      Resource  = key
      Condition = { StringLike = { "kms:ViaService" = local.uses_secret ? "secretsmanager.*" : "ssm.*" } }
    }],
    [for topic in concat(compact([var.notify_topic]), local.page_topics) : { Action = ["sns:Publish"], Resource = topic }],
    [for needed in [local.in_vpc] : {
      Action = [
        "ec2:AssignPrivateIpAddresses",
        "ec2:CreateNetworkInterface",
        "ec2:DeleteNetworkInterface",
        "ec2:UnassignPrivateIpAddresses",
      ]
      Resource = "*"
    } if needed],
    [for needed in [local.queued] : {
      Action   = ["sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"]
      Resource = local.queue_arn
    } if needed],
  )

  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.statements : merge({ Effect = "Allow" }, statement)]
  })
  role_arn = var.existing_role == null ? aws_iam_role.this[0].arn : var.existing_role.arn
}

resource "aws_iam_role" "this" {
  count = var.existing_role == null ? 1 : 0

  name_prefix          = "${substr(var.name, 0, 37)}-"
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "lambda.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy" "this" {
  count = length(aws_iam_role.this)

  name   = "ec2-node-reaper"
  role   = aws_iam_role.this[0].id
  policy = local.policy
}

moved {
  from = aws_iam_role.this
  to   = aws_iam_role.this[0]
}

moved {
  from = aws_iam_role_policy.this
  to   = aws_iam_role_policy.this[0]
}

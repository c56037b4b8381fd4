resource "aws_security_group" "this" {
  count = var.security_group_vpc == "" ? 0 : 1

  name_prefix = "${var.name}-"
  description = "The function ${var.name}"
  vpc_id      = var.security_group_vpc
  tags        = var.tags

  egress {
    protocol         = "-1"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = var.dual_stack ? ["::/0"] : []
  }

  # Lambda needs the role to delete its interfaces, so the role must outlast the group.
  depends_on = [aws_iam_role_policy.this]
}

resource "aws_vpc_security_group_ingress_rule" "api" {
  count = var.api_security_group_id == "" ? 0 : 1

  description                  = "The function ${var.name}"
  security_group_id            = var.api_security_group_id
  referenced_security_group_id = one(aws_security_group.this[*].id)
  ip_protocol                  = "tcp"
  from_port                    = var.api_port
  to_port                      = var.api_port
  tags                         = var.tags

  lifecycle {
    precondition {
      condition     = var.security_group_vpc != ""
      error_message = "api_security_group_id needs security_group_vpc."
    }
  }
}

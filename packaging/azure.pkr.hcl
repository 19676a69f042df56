# Bakes an image for aks-engine on Azure, as a version in a compute gallery. A disk can be made from that, and so a
# VHD for Azure Stack Hub; none can be made from a managed image. docs/images.md has the steps.

packer {
  required_plugins {
    azure = {
      source  = "github.com/hashicorp/azure"
      version = "~> 2"
    }
  }
}

variable "binary" {
  type        = string
  description = "The static nodeboot binary"
}

variable "resource_group" {
  type        = string
  description = "Where the builder runs and the gallery is"
}

variable "gallery" {
  type        = string
  description = "A compute gallery that exists"
}

variable "image_name" {
  type        = string
  description = "An image definition in it: Linux, generalized, generation 1"
  default     = "nodeboot"
}

variable "image_version" {
  type        = string
  description = "The new version, as three numbers such as 1.0.0"
}

variable "kubernetes_versions" {
  type = list(string)
}

variable "settings" {
  type        = list(string)
  description = "Each PATH=VALUE, as for --set"
  default     = []
}

source "azure-arm" "node" {
  use_azure_cli_auth        = true
  build_resource_group_name = var.resource_group
  os_type                   = "Linux"
  os_disk_size_gb           = 30
  vm_size                   = "Standard_D2s_v5"

  shared_image_gallery_destination {
    resource_group = var.resource_group
    gallery_name   = var.gallery
    image_name     = var.image_name
    image_version  = var.image_version
  }

  # Generation 1, which is all that Azure Stack Hub runs.
  image_publisher = "Canonical"
  image_offer     = "0001-com-ubuntu-server-jammy"
  image_sku       = "22_04-lts"
}

build {
  sources = ["source.azure-arm.node"]

  provisioner "file" {
    source      = var.binary
    destination = "/tmp/nodeboot"
  }

  # One script, for sealing takes the builder's SSH key and sudo rule away.
  provisioner "shell" {
    execute_command = "sudo sh -e '{{ .Path }}'"
    skip_clean      = true
    inline = [
      "cloud-init status --wait || [ $? = 2 ]",
      "systemctl stop walinuxagent",
      "install /tmp/nodeboot /usr/local/bin/ && rm /tmp/nodeboot",
      "userdel --force --remove \"$SUDO_USER\" || true",
      "nodeboot bake --preset aks-engine --seal --kubernetes-version ${join(",", var.kubernetes_versions)} ${join(" ", formatlist("--set '%s'", var.settings))}",
    ]
  }
}
